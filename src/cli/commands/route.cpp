#include "cxrsev/commands/route.hpp"

#include <fmt/ranges.h>

#include "cli/command.hpp"
#include "cli/render.hpp"
#include "cli/shared_flags.hpp"

namespace cxrsev {
namespace {

bool has_thresholds(const RoutingRule& rule) { return rule.kind != RoutingRule::Kind::meta_classifier; }

CommandResult format_route_fit_result(const RouteFitResult& result) {
  const RoutingRule& rule = result.rule;
  const std::string thresholds_line =
      has_thresholds(rule) ? fmt::format("Thresholds: {:.4g}\n", fmt::join(rule.thresholds, ", ")) : "";
  return {route_fit_result_to_json(result),
          fmt::format("Fitted on {} images of the {} split\nTemperatures: {:.4g}\n{}"
                      "On those images (optimistically biased): macro-F1 {:.4f}, sensitivity to severe cases {:.4f}\n",
                      result.image_count, result.split, fmt::join(rule.temperatures, ", "), thresholds_line,
                      result.macro_f1, result.severe_sensitivity)};
}

class RouteCommand : public Command {
  CommandHelp get_help() const override {
    return {"route", "Predict each image's severity from the three branches' probabilities",
            "cross/probabilities.csv --out decisions.csv\n"
            "  cxrsev route cross-val/probabilities.csv --fit macro-f1 --out rule.json\n"
            "  cxrsev route --models runs/tier1 runs/tier2 runs/tier3 --images new/ --out decisions.csv"};
  }

  void declare_flags(FlagSet& flags) override {
    const RoutingRule default_rule;
    flags.add("PROBABILITIES", options_.probabilities_file,
              "A table from cross-infer, or any table with the columns id, p1, p2 and p3");
    flags
        .add("--models", options_.branch_directories,
             "The mild, moderate and severe branches, instead of PROBABILITIES")
        .set_value_count(3);
    flags.add("--images", options_.image_paths, "With --models: image files, image directories, or a manifest");
    declare_auxiliary_input_flags(flags, options_.auxiliary_inputs);
    declare_skip_unreadable_flag(flags, options_.skip_unreadable);
    flags
        .add("--tau", options_.thresholds,
             fmt::format("The branches' thresholds [{}]", fmt::join(default_rule.thresholds, ",")))
        .set_placeholder("T1,T2,T3");
    flags.add(
        "--margin", options_.margin,
        fmt::format(
            "A probability within this margin of an applied threshold is uncertain; 0 disables it [{}; 0 with --fit]",
            default_rule.margin));
    flags.add("--tau-normal", options_.normal_threshold,
              "Follow the paper's equation 21: the margin applies to all branches, and an image is uncertain if all "
              "three probabilities are below this value");
    flags.add("--fit", options_.fit_method, "Fit a rule on the validation rows, and write it to --out")
        .set_choices(fit_method_names);
    flags.add("--sensitivity", options_.target_sensitivity,
              fmt::format("The fraction of severe cases that --fit sensitivity must detect [{}]",
                          default_target_sensitivity));
    flags.add("--rule", options_.rule_file, "Apply a rule that --fit wrote");
    flags
        .add_output_path("--out", options_.output_file,
                         "The table to write, with the columns decision, severity_index and expected_severity")
        .set_required();
  }

  std::vector<OutputSpec> list_outputs() const override { return list_route_outputs(options_); }

  CommandResult run(const CommandContext& context) override {
    if (!options_.fit_method.empty()) return format_route_fit_result(run_route_fit(options_));
    const auto [rule, split, counts, skipped_count] = run_route(options_, context.runtime);
    return {{{"split", split},
             {"counts", counts},
             {"skipped", skipped_count},
             {"tau", has_thresholds(rule) ? Json(rule.thresholds) : Json()},
             {"margin", rule.margin}},
            fmt::format("Split {}\n{}{}", split, format_skipped_count(skipped_count),
                        format_counts_table("decision", counts))};
  }

  RouteOptions options_;
};

const CommandRegistration<RouteCommand> route_registration(CommandGroup::rsna_pipeline, 80);

}  // namespace
}  // namespace cxrsev
