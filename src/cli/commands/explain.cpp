#include "cxrsev/commands/explain.hpp"

#include "cli/command.hpp"
#include "cli/render.hpp"
#include "cli/shared_flags.hpp"

namespace cxrsev {
namespace {

class ExplainCommand : public Command {
  CommandHelp get_help() const override {
    return {"explain", "Compute saliency maps, and evaluate them against boxes and lung masks",
            "runs/binary split.csv --split test --out saliency"};
  }

  void declare_flags(FlagSet& flags) override {
    flags.add("RUN", options_.model_directory, "A run or an ensemble").set_required();
    flags.add("PATH", options_.image_paths, "Image files, image directories, or a manifest").set_required();
    declare_split_flag(flags, options_.split);
    flags
        .add("--method", options_.method,
             "The saliency method; rollout requires a ViT, and opacity requires an extent model")
        .set_choices({"grad-cam", "rollout", "opacity"});
    flags.add("--class", options_.target_class, "The class to explain [each image's predicted class]");
    declare_auxiliary_input_flags(flags, options_.auxiliary_inputs);
    flags
        .add("--overlays", options_.max_overlays_per_label,
             "Write overlays for at most this many images per label; the metrics still use all images")
        .set_range(0, 100'000'000);
    declare_exclude_training_overlap_flag(flags, options_.exclude_training_overlap);
    declare_skip_unreadable_flag(flags, options_.skip_unreadable);
    declare_bootstrap_flags(flags, options_.bootstrap);
    flags.add_output_path("--out", options_.output_directory, "The directory for overlays and metrics").set_required();
  }

  std::vector<OutputSpec> list_outputs() const override { return list_explain_outputs(options_); }

  CommandResult run(const CommandContext& context) override {
    const ExplainResult result = run_explain(options_, context.runtime);
    std::string text = fmt::format("Split {}: {} images; {} overlays are in {}\n{}", result.split, result.image_count,
                                   result.overlay_count, (options_.output_directory / "overlays").string(),
                                   format_skipped_count(result.skipped_count));
    if (result.empty_saliency_count > 0)
      text += fmt::format("{} saliency maps are all zero, and count as misses\n", result.empty_saliency_count);
    Table table({"region", "images", "pointing game", "fraction inside", "chance"});
    for (const auto& [region, image_count, metrics] : result.region_metrics) {
      table.add_row({region, std::to_string(image_count), format_result_estimate(metrics[0]),
                     format_result_estimate(metrics[1]), format_number(metrics[2].value)});
    }
    return {result.summary, text + (table.size() > 0 ? format_text_table(table) : "")};
  }

  ExplainOptions options_;
};

const CommandRegistration<ExplainCommand> explain_registration(CommandGroup::models, 40);

}  // namespace
}  // namespace cxrsev
