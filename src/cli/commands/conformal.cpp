#include "cxrsev/commands/conformal.hpp"

#include <nlohmann/json.hpp>

#include "cli/command.hpp"
#include "cli/render.hpp"
#include "cli/shared_flags.hpp"

namespace cxrsev {
namespace {

class ConformalCommand : public Command {
  CommandHelp get_help() const override {
    return {"conformal", "Compute conformal prediction sets, which contain the true class with a given probability",
            "test/extent/predictions.csv --calibrate runs/extent --coverage 0.9 --out sets.csv"};
  }

  void declare_flags(FlagSet& flags) override {
    flags.add("PREDICTIONS", options_.predictions_file, "A table with p_CLASS columns; it needs no labels")
        .set_required();
    flags.add("--calibrate", options_.calibration_path,
              "The run directory or validation predictions table of the same model [the val rows of PREDICTIONS]");
    flags.add("--coverage", options_.coverage, "The fraction of sets that must contain the true class");
    flags.add("--per-class", options_.per_class,
              "Guarantee --coverage for each true class; --per-class=false guarantees only marginal coverage [true]");
    declare_class_order_flag(flags, options_.class_order);
    declare_bootstrap_flags(flags, options_.bootstrap);
    flags.add_output_path("--out", options_.output_file, "The table to write, with the columns set and decision")
        .set_required();
  }

  std::vector<OutputSpec> list_outputs() const override { return list_conformal_outputs(options_); }

  CommandResult run(const CommandContext& /*context*/) override {
    const auto [classes, calibration_count, table, evaluated_count, split, metrics] = run_conformal(options_);
    const ValueCounts counts = count_values(table.get_column("set"));
    CommandResult result{
        {{"images", table.size()},
         {"calibration_images", calibration_count},
         {"coverage", options_.coverage},
         {"counts", counts}},
        fmt::format("Calibrated on {} images\n{}", calibration_count, format_counts_table("set", counts))};
    if (metrics.empty()) return result;
    result.json.update({{"split", split}, {"scored_images", evaluated_count}});
    Table metrics_table({"metric", "class", "value (95% interval)"});
    for (const Estimate& estimate : metrics) {
      const bool is_per_class = estimate.scope != all_cases_scope;
      (is_per_class ? result.json["per_class"][classes[estimate.scope]] : result.json["metrics"])
          .update(result_estimates_to_json({estimate}));
      metrics_table.add_row(
          {estimate.name, is_per_class ? classes[estimate.scope] : "all", format_result_estimate(estimate)});
    }
    result.text += fmt::format("\nSplit {}: the {} labeled images used for neither training nor calibration\n{}", split,
                               evaluated_count, format_text_table(metrics_table));
    return result;
  }

  ConformalOptions options_;
};

const CommandRegistration<ConformalCommand> conformal_registration(CommandGroup::evaluation, 20);

}  // namespace
}  // namespace cxrsev
