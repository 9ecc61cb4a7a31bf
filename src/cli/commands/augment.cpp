#include "cxrsev/commands/augment.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "cli/command.hpp"
#include "cli/shared_flags.hpp"

namespace cxrsev {
namespace {

class AugmentCommand : public Command {
  CommandHelp get_help() const override {
    return {"augment", "Write flipped and lung-swapped copies of the training images, for frozen encoders",
            "masks/manifest.csv --flip --swaps 1 --out augmented"};
  }

  void declare_flags(FlagSet& flags) override {
    flags.add("MANIFEST", options_.manifest_file, "A manifest with a split column").set_required();
    flags.add("--flip", options_.augmentation.flip, "Add a horizontally flipped copy of each training image");
    flags
        .add("--swaps", options_.augmentation.swap_count,
             "The number of copies per training image that join its right lung to another image's left lung [0]")
        .set_range(0, 1000);
    declare_masks_flag(flags, options_.mask_directory);
    flags.add("--size", options_.image_size, "The width and height of the augmented images [those of the source]")
        .set_range(16, 4096);
    flags.add("--seed", options_.augmentation.seed, "The seed of the pairing");
    flags.add_output_path("--out", options_.output_directory, "The directory for the augmented images and manifest.csv")
        .set_required();
  }

  std::vector<OutputSpec> list_outputs() const override { return list_augment_outputs(options_); }

  CommandResult run(const CommandContext& /*context*/) override {
    const auto [images, manifest] = run_augment(options_);
    const size_t swapped_count =
        std::ranges::count_if(images, [](const AugmentedImage& image) { return image.second_row.has_value(); });
    return {{{"images", manifest.size()}, {"flipped", images.size() - swapped_count}, {"swapped", swapped_count}},
            fmt::format("{} lists {} images, with {} flipped and {} swapped images in its train split\n",
                        (options_.output_directory / "manifest.csv").string(), manifest.size(),
                        images.size() - swapped_count, swapped_count)};
  }

  AugmentOptions options_;
};

const CommandRegistration<AugmentCommand> augment_registration(CommandGroup::data, 60);

}  // namespace
}  // namespace cxrsev
