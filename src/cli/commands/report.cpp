#include "cxrsev/commands/report.hpp"

#include <fmt/format.h>

#include "cli/command.hpp"
#include "cli/render.hpp"
#include "cli/shared_flags.hpp"

namespace cxrsev {
namespace {

void append_metric_checks(const std::vector<ExpectedMetric>& metrics, CommandResult& result) {
  Strings failures;
  for (const ExpectedMetric& metric : metrics) {
    const auto& [name, expected_value, tolerance, protocol, actual_value, is_within_tolerance] = metric;
    result.json["checked"].push_back({{"name", name},
                                      {"expected", expected_value},
                                      {"tolerance", tolerance},
                                      {"protocol", protocol},
                                      {"found", actual_value ? Json(*actual_value) : Json()},
                                      {"holds", is_within_tolerance}});
    if (is_within_tolerance) continue;
    failures.push_back(fmt::format("{} is {}, expected {} with tolerance {}{}", name,
                                   actual_value ? fmt::format("{:.6g}", *actual_value) : "missing", expected_value,
                                   tolerance, protocol.empty() ? "" : " (protocol " + protocol + ")"));
  }
  result.text +=
      fmt::format("{} of {} expected metrics are within tolerance\n", metrics.size() - failures.size(), metrics.size());
  if (!failures.empty())
    result.check_failure_message = "--check failed for these metrics:\n  " + join(failures, "\n  ");
}

class ReportCommand : public Command {
  CommandHelp get_help() const override {
    return {"report", "Generate an HTML report with tables and figures from a results directory",
            "results --check configs/rsna/paper/expected.json --protocol labels"};
  }

  void declare_flags(FlagSet& flags) override {
    flags.add("DIR", options_.results_directory, "The results directory of a study, a sweep or a run").set_required();
    flags.add_output_path("--out", options_.output_directory,
                          "The output directory for the page, tables and figures [DIR/report]");
    flags.add("--manifest", options_.manifest_file, "The cohort's manifest, if it is not in DIR");
    flags.add("--positive", options_.content.positive_class,
              "The positive class of two-class tables that have no 'normal' label");
    flags.add("--images", options_.content.include_images,
              "Embed example radiographs and saliency overlays in the page");
    flags.add("--no-images", options_.content.exclude_images,
              "Embed no images, including the demo's synthetic phantoms");
    flags.add_config_path("--check", options_.expected_metrics_file,
                          "Exit with code 3 unless the report matches the expected metrics in this file");
    flags.add("--protocol", options_.protocols,
              "Check only the expected metrics with this protocol tag; may be repeated");
    declare_bootstrap_flags(flags, options_.content.bootstrap);
  }

  std::vector<OutputSpec> list_outputs() const override { return list_report_outputs(options_); }

  CommandResult run(const CommandContext& /*context*/) override {
    const auto [html_file, table_count, figure_count, warnings, checked_metrics] = run_report(options_);
    // is_complete is false so that a study always reruns this step: any new file in DIR can change the report.
    CommandResult result{.json = {{"page", html_file.string()},
                                  {"tables", table_count},
                                  {"figures", figure_count},
                                  {"cautions", warnings}},
                         .is_complete = false};
    for (const std::string& warning : warnings) result.text += warning + '\n';
    result.text += fmt::format("{} tables and {} figures are in {}\n", table_count, figure_count, html_file.string());
    if (!checked_metrics.empty()) append_metric_checks(checked_metrics, result);
    return result;
  }

  ReportOptions options_;
};

const CommandRegistration<ReportCommand> report_registration(CommandGroup::evaluation, 40);

}  // namespace
}  // namespace cxrsev
