#include "cxrsev/commands/ensemble.hpp"

#include <fmt/ranges.h>

#include "cli/command.hpp"
#include "cli/render.hpp"
#include "cli/shared_flags.hpp"

namespace cxrsev {
namespace {

std::string format_selection_bias(const SelectionBias& bias, const std::string& metric) {
  Table table({"weights fitted on", "weights", "test " + metric});
  const auto add_row = [&](const char* split, const VotingWeightsTestResult& fit) {
    table.add_row({split, fmt::format("{:.2f}", fmt::join(fit.weights, ", ")), format_json(fit.test_metric)});
  };
  add_row("val", bias.fitted_on_val);
  add_row("test", bias.fitted_on_test);
  return fmt::format(
      "\n{}Fitting on test would add an optimistic bias of {:.4f}. The ensemble keeps the weights fitted on val.\n",
      format_text_table(table), bias.get_optimism());
}

class EnsembleCommand : public Command {
  CommandHelp get_help() const override {
    return {"ensemble", "Combine the runs that are best on validation into one model",
            "runs/* --members 3 --out ensemble"};
  }

  void declare_flags(FlagSet& flags) override {
    flags.add("RUNS", options_.run_directories, "Finished runs with the same classes and validation images")
        .set_required();
    flags.add("--members", options_.member_count, "The number of best runs to keep [3]").set_range(2, 1000);
    flags.add("--voting", options_.voting, "Fit the weights on a grid in steps of 0.1, or use equal weights")
        .set_choices({"weighted", "mean"});
    flags.add("--select-by", options_.select_by, "The validation metric that selects members and weights")
        .set_choices(voting_metric_names);
    flags.add("--measure-test-optimism", options_.measure_optimism,
              "Also report the test metric of weights fitted on the test split; they are never used");
    flags.add("--manifest", options_.test_data.manifest_file,
              "With --measure-test-optimism: the test images [the manifest used in training]");
    declare_exclude_training_overlap_flag(flags, options_.test_data.exclude_training_overlap);
    declare_skip_unreadable_flag(flags, options_.test_data.skip_unreadable);
    flags.add_output_path("--out", options_.output_directory, "The ensemble directory").set_required();
  }

  std::vector<OutputSpec> list_outputs() const override { return list_ensemble_outputs(options_); }

  CommandResult run(const CommandContext& context) override {
    const EnsembleResult result = run_ensemble(options_, context.runtime);
    Table table({"run", "model", "val " + result.select_by, "weight"});
    for (const auto& [relative_path, model_name, metric, weight] : result.runs) {
      table.add_row({fs::proximate(resolve_path(options_.output_directory) / relative_path).string(), model_name,
                     format_json(metric), weight ? format_json(*weight) : ""});
    }
    std::string text = fmt::format("{}Ensemble: {:.4f} on the {} validation images used for selection\n",
                                   format_text_table(table), result.validation_metric, result.validation_image_count);
    if (result.selection_bias) text += format_selection_bias(*result.selection_bias, result.select_by);
    return {ensemble_result_to_json(result), text};
  }

  EnsembleOptions options_;
};

const CommandRegistration<EnsembleCommand> ensemble_registration(CommandGroup::models, 20);

}  // namespace
}  // namespace cxrsev
