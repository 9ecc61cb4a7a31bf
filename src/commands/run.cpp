#include "cxrsev/commands/run.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "cxrsev/commands/report.hpp"
#include "cxrsev/core/error.hpp"
#include "cxrsev/core/log.hpp"
#include "cxrsev/pipeline/outputs.hpp"

namespace cxrsev {
namespace {

// Runs `report` as a step, so that it has its own OutputGuard. Returns the path of the HTML page, or an empty path if
// there are no results.
fs::path run_final_report(const fs::path& results_directory, const CommandParser& parse_command) {
  try {
    const StepResult result = parse_command({"report", "--", results_directory}).run({});
    return format_json_unquoted(Json::parse(result.json)["page"]);
  } catch (const EmptyResultsError& error) {
    log_info("no report: {}", error.what());
    return {};
  } catch (const InputError& error) {
    throw Failure("every step succeeded, but the report failed: {}", error.what());
  }
}

}  // namespace

std::vector<OutputSpec> list_study_outputs(const StudyOptions& options) {
  return {describe_study_output(options.dry_run ? fs::path() : options.output_directory)};
}

StudyResult run_study(const StudyOptions& options, const CommandParser& parse_command) {
  StudyResult result{.output_directory = options.output_directory, .steps = execute_study(options, parse_command)};
  const auto is_report_step = [](const StepReport& report) { return report.step.arguments[0] == "report"; };
  if (!options.dry_run && std::ranges::none_of(result.steps, is_report_step))
    result.report_page = run_final_report(options.output_directory, parse_command);
  return result;
}

}  // namespace cxrsev
