#include "cxrsev/commands/predict.hpp"

#include "cli/command.hpp"
#include "cli/render_summary.hpp"
#include "cli/shared_flags.hpp"

namespace cxrsev {
namespace {

class PredictCommand : public Command {
  CommandHelp get_help() const override {
    return {"predict", "Apply a run to new images",
            "runs/binary rsna/stage_2_test_images --out predictions.csv\n"
            "  cxrsev predict runs/unet manifest.csv --out masks"};
  }

  void declare_flags(FlagSet& flags) override {
    flags.add("RUN", options_.model_directory, "A run or an ensemble").set_required();
    flags.add("PATH", options_.image_paths, "Image files, directories of images, or a manifest").set_required();
    declare_auxiliary_input_flags(flags, options_.auxiliary_inputs);
    declare_skip_unreadable_flag(flags, options_.skip_unreadable);
    flags.add("--overlays,!--no-overlays", options_.write_overlays,
              "For an extent model: write opacity map overlays to NAME-maps/, beside the table");
    flags
        .add_output_path("--out", options_.output_path,
                         "The predictions table to write; for a U-Net, the directory for its masks")
        .set_required();
  }

  std::vector<OutputSpec> list_outputs() const override { return list_predict_outputs(options_); }

  CommandResult run(const CommandContext& context) override {
    const PredictResult result = run_predict(options_, context.runtime);
    std::string text = format_result_summary(result.summary) + format_skipped_count(result.skipped_count);
    if (!result.overlay_directory.empty())
      text += fmt::format("The overlays are in {}\n", result.overlay_directory.string());
    return {result.json, text};
  }

  PredictOptions options_;
};

const CommandRegistration<PredictCommand> predict_registration(CommandGroup::models, 30);

}  // namespace
}  // namespace cxrsev
