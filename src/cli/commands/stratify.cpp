#include "cxrsev/commands/stratify.hpp"

#include "cli/command.hpp"
#include "cli/render.hpp"

namespace cxrsev {
namespace {

class StratifyCommand : public Command {
  CommandHelp get_help() const override {
    return {"stratify", "Divide the positive images into three severity tiers by box area",
            "manifest.csv --out tiers.csv"};
  }

  void declare_flags(FlagSet& flags) override {
    flags.add("MANIFEST", options_.manifest_file, "A manifest from annotate-extent").set_required();
    flags
        .add("--thresholds", options_.thresholds,
             "The minimum box areas of tiers 2 and 3, in pixels of a 1024 x 1024 image [fitted]")
        .set_placeholder("A,B");
    flags.add("--keep-not-normal", options_.keep_not_normal,
              "Count RSNA's not_normal images as normal, and keep them as a subgroup");
    flags.add("--skip-missing", options_.skip_missing, "With --keep-not-normal, exclude images that have no file");
    flags.add_output_path("--out", options_.output_file, "The manifest to write").set_required();
  }

  std::vector<OutputSpec> list_outputs() const override { return list_stratify_outputs(options_); }

  CommandResult run(const CommandContext& /*context*/) override {
    const StratifyResult result = run_stratify(options_);
    return {stratify_result_to_json(result),
            fmt::format("Thresholds {} and {} ({}; sex known for {} of {} positives); {} not_normal excluded\n{}",
                        result.thresholds[0], result.thresholds[1], result.thresholds_source,
                        result.known_sex_positive_count, result.positive_count, result.excluded_count,
                        format_counts_table("label", result.label_counts))};
  }

  StratifyOptions options_;
};

const CommandRegistration<StratifyCommand> stratify_registration(CommandGroup::rsna_pipeline, 20);

}  // namespace
}  // namespace cxrsev
