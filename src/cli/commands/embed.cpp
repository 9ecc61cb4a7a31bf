#include "cxrsev/commands/embed.hpp"

#include <nlohmann/json.hpp>

#include "cli/command.hpp"
#include "cli/render.hpp"
#include "cli/shared_flags.hpp"

namespace cxrsev {
namespace {

class EmbedCommand : public Command {
  CommandHelp get_help() const override {
    return {"embed", "Embed three lung zones of each image with a vision-language model; run it again to resume",
            "masks/manifest.csv --model llava-med.gguf --projector mmproj-llava-med.gguf --out zones.safetensors"};
  }

  void declare_flags(FlagSet& flags) override {
    flags.add("PATH", options_.image_paths, "Image files, image directories, or a manifest").set_required();
    declare_masks_flag(flags, options_.mask_directory);
    flags.add("--model", options_.model_file, "The language model, as GGUF").set_required();
    flags.add("--projector", options_.projector_file, "The image encoder, as GGUF: llama.cpp's mmproj file")
        .set_required();
    flags.add("--chat-template", options_.chat_template,
              "The name of a llama.cpp chat template [the model's template]");
    flags.add("--prompts", options_.prompts_file, "A JSON file of prompts, with the keys upper, middle and lower");
    declare_skip_unreadable_flag(flags, options_.skip_unreadable);
    flags.add_output_path("--out", options_.output_file, "The safetensors file to write").set_required();
  }

  std::vector<OutputSpec> list_outputs() const override { return list_embed_outputs(options_); }

  CommandResult run(const CommandContext& context) override {
    const auto [image_count, skipped_count, cached_zone_count, embedding_dim, prompts] =
        run_embed(options_, context.runtime);
    return {{{"images", image_count},
             {"skipped", skipped_count},
             {"zones_from_cache", cached_zone_count},
             {"width", embedding_dim},
             {"prompts", prompts}},
            fmt::format("Embedded three zones of {} images, with dimension {}; {} zones came from the cache\n{}",
                        image_count, embedding_dim, cached_zone_count, format_skipped_count(skipped_count))};
  }

  EmbedOptions options_;
};

const CommandRegistration<EmbedCommand> embed_registration(CommandGroup::data, 70);

}  // namespace
}  // namespace cxrsev
