#include "cxrsev/commands/evaluate.hpp"

#include "cli/command.hpp"
#include "cli/render_summary.hpp"
#include "cli/shared_flags.hpp"

namespace cxrsev {
namespace {

class EvaluateCommand : public Command {
  CommandHelp get_help() const override {
    return {"evaluate", "Compute metrics with 95% confidence intervals for a run or a predictions table",
            "runs/tier1 --split test"};
  }

  void declare_flags(FlagSet& flags) override {
    flags.add("SOURCE", options_.source_path, "A run, an ensemble or a predictions table").set_required();
    declare_evaluation_flags(flags, options_.evaluation_data);
    flags.add("--threshold", options_.threshold,
              "Predict the positive class at or above this probability; tune it on the val split");
    flags.add(
        "--internal", options_.internal_source_path,
        "A run directory or internal test predictions table of SOURCE's model; also reports the generalization gap");
    declare_bootstrap_flags(flags, options_.bootstrap);
    flags.add_output_path("--out", options_.output_directory,
                          "The output directory for the metrics, the confusion matrix and a run's predictions");
  }

  std::vector<OutputSpec> list_outputs() const override { return list_evaluate_outputs(options_); }

  CommandResult run(const CommandContext& context) override {
    const EvaluateResult result = run_evaluate(options_, context.runtime);
    std::string text =
        result.headline + "\n" + format_skipped_count(result.skipped_count) + format_result_summary(result.summary);
    if (const std::string& changes = result.provenance.manifest_changes; !changes.empty())
      text += fmt::format("\n{}.\n", changes);
    return {result.json, text};
  }

  EvaluateOptions options_;
};

const CommandRegistration<EvaluateCommand> evaluate_registration(CommandGroup::rsna_pipeline, 60);

}  // namespace
}  // namespace cxrsev
