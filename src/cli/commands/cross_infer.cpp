#include "cxrsev/commands/cross_infer.hpp"

#include "cli/command.hpp"
#include "cli/render.hpp"
#include "cli/shared_flags.hpp"

namespace cxrsev {
namespace {

class CrossInferCommand : public Command {
  CommandHelp get_help() const override {
    return {"cross-infer", "Apply all three severity branches to every tier",
            "runs/tier1 runs/tier2 runs/tier3 --split test --out cross"};
  }

  void declare_flags(FlagSet& flags) override {
    flags.add("RUNS", options_.branch_directories, "The mild, moderate and severe branches").set_required();
    declare_held_out_flags(flags, options_.held_out);
    flags.add_output_path("--out", options_.output_directory, "The directory for probabilities.csv and responses.csv")
        .set_required();
  }

  std::vector<OutputSpec> list_outputs() const override { return list_cross_infer_outputs(options_); }

  CommandResult run(const CommandContext& context) override {
    const auto [split, image_count, skipped_count, responses] = run_cross_infer(options_, context.runtime);
    return {{{"split", split},
             {"images", image_count},
             {"skipped", skipped_count},
             {"responses", table_to_json(responses, {"label"})}},
            fmt::format("Split {}: {} images\n{}{}", split, image_count, format_skipped_count(skipped_count),
                        format_text_table(responses,
                                          {"model", "label", "count", "mean", "median", "iqr", "share_above_half"}))};
  }

  CrossInferOptions options_;
};

const CommandRegistration<CrossInferCommand> cross_infer_registration(CommandGroup::rsna_pipeline, 70);

}  // namespace
}  // namespace cxrsev
