// Plans offline augmentation: horizontal flips, and swaps that join halves of two images and sum their per-lung scores.
#pragma once

#include "cxrsev/formats/artifacts/image_cache.hpp"
#include "cxrsev/formats/tables/table.hpp"

namespace cxrsev {

struct AugmentedImage {
  size_t first_row = 0;              // the flipped image, or the source of the left half (the right lung)
  std::optional<size_t> second_row;  // the source of the right half; unset for a flip

  // Builds the image from the pixels (or masks) of `first_row` and `second_row`, both of shape [height, width].
  Pixels compose_pixels(Pixels first_pixels, const Pixels& second_pixels, int width) const;
};

struct OfflineAugmentationOptions {
  bool flip = false;
  int swap_count = 0;  // per training image
  uint64_t seed = 42;
};

struct AugmentedDataset {
  std::vector<AugmentedImage> images;
  // The source rows, then one row per augmented image with its source ids in `made_from` and `made_with`. Its `path`
  // and `mask` are blank.
  Table manifest;
};

// Plans augmented images from the train split only. Throws InputError if there is none, or `manifest` is already
// augmented.
AugmentedDataset plan_augmented_images(const Table& manifest, const OfflineAugmentationOptions& options);

// Throws InputError if an augmented image or one of its sources is outside the train split.
void check_augmented_image_splits(const Table& manifest);

}  // namespace cxrsev
