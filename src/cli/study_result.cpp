#include "cli/study_result.hpp"

#include <algorithm>
#include <array>

namespace cxrsev {

CommandResult format_study_result(const StudyResult& study) {
  constexpr std::array status_names{"planned", "ran", "unchanged"};  // indexed by StepStatus
  CommandResult result{.json = {{"out", study.output_directory.string()}, {"steps", Json::array()}}};
  for (const auto& [step, status, step_result] : study.steps) {
    result.json["steps"].push_back({{"name", step.name},
                                    {"status", status_names.at(static_cast<size_t>(status))},
                                    {"arguments", step.arguments},
                                    {"result", step_result.json.empty() ? Json() : Json::parse(step_result.json)}});
    if (status == StepStatus::planned) {
      result.text += fmt::format("{}: cxrsev {}\n", step.name, join(step.arguments, " "));
    } else if (step.show_result) {
      result.text += fmt::format("== {}\n{}\n", step.name, step_result.text);
    }
  }
  if (study.steps.front().status == StepStatus::planned) return result;
  result.text += fmt::format("{} steps ran and {} were unchanged. The results are in {}\n",
                             std::ranges::count(study.steps, StepStatus::ran, &StepReport::status),
                             std::ranges::count(study.steps, StepStatus::unchanged, &StepReport::status),
                             study.output_directory.string());
  if (!study.report_page.empty()) {
    result.json["report"] = study.report_page.string();
    result.text += fmt::format("The report is {}\n", study.report_page.string());
  }
  return result;
}

}  // namespace cxrsev
