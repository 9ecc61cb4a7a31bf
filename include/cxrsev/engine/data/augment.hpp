// Converts batches of cached images to model inputs on the model's device, with or without augmentation.
#pragma once

#include <ATen/core/Tensor.h>

#include <span>

#include "cxrsev/core/random.hpp"
#include "cxrsev/formats/config/config.hpp"

namespace cxrsev {

// The transforms of one image, in order: crop, flip, rotation about the center, haze, brightness, contrast. The crop is
// given in fractions of the image size.
struct AugmentationParams {
  double crop_left = 0;
  double crop_top = 0;
  double crop_width = 1;
  double crop_height = 1;
  bool flipped = false;
  double rotation_degrees = 0;  // counterclockwise
  double brightness = 1;
  double contrast = 1;  // scales the deviations from the mean of the augmented image

  // Simulates haze. Coordinates refer to the augmented image.
  struct GaussianBlob {
    double center_x = 0;  // from -1 to 1
    double center_y = 0;
    double radius = 1;
    double opacity = 0;
  };
  std::vector<GaussianBlob> haze_blobs;
};

// Samples the crop like torchvision's RandomResizedCrop.
AugmentationParams sample_augmentation_params(const AugmentConfig& config, Random& random);

// Returns float (B, 8 + 4 * haze blob count) on the CPU.
at::Tensor augmentation_params_to_tensor(std::span<const AugmentationParams> params);
// Maps uint8 (B, R, R) to float (B, 1, image_size, image_size) in [0, 1] with a single bilinear resampling. `params`
// comes from augmentation_params_to_tensor(). Rotation fills the corners with 0.
at::Tensor apply_augmentation(const at::Tensor& images, const at::Tensor& params, int64_t image_size);
// Applies only the crop, flip and rotation of apply_augmentation(). Masks use this function.
at::Tensor apply_geometric_augmentation(const at::Tensor& images, const at::Tensor& params, int64_t image_size);

// Maps uint8 (B, R, R) to its central region as float (B, 1, image_size, image_size) in [0, 1], for evaluation.
at::Tensor center_crop(const at::Tensor& images, int64_t image_size);

// Returns a tensor view of the region that center_crop() keeps in the last two dimensions.
at::Tensor get_center_crop_view(const at::Tensor& images, int64_t image_size);

}  // namespace cxrsev
