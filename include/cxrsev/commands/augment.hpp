// Declares the augment command, which writes a fixed set of augmented training images, whose features and embeddings
// can be cached.
#pragma once

#include "cxrsev/cohort/augmented_images.hpp"
#include "cxrsev/commands/common.hpp"

namespace cxrsev {

struct AugmentOptions {
  fs::path manifest_file;
  fs::path mask_directory;  // optional
  OfflineAugmentationOptions augmentation;
  std::optional<int> image_size;  // if unset, each image has the size of its first source
  fs::path output_directory;
};

std::vector<OutputSpec> list_augment_outputs(const AugmentOptions& options);
// Writes images/, masks/ if the sources have masks, and manifest.csv, which also lists the original images.
AugmentedDataset run_augment(const AugmentOptions& options);

}  // namespace cxrsev
