#include "cxrsev/engine/data/augment.hpp"

#include <ATen/ATen.h>

#include <cmath>
#include <numbers>

namespace cxrsev {
namespace {

constexpr int64_t geometric_param_count = 6;
constexpr int haze_blob_count = 4;

// Returns the coordinate of each pixel center in [-1, 1].
at::Tensor compute_pixel_centers(int64_t image_size, const at::TensorOptions& options) {
  return (at::arange(image_size, options) * 2 + 1) / image_size - 1;
}

// Blends `images` toward `haze_intensity` under each blob. `blobs` is (B, blob count * 4), with the fields of each
// GaussianBlob in order.
at::Tensor apply_haze_blobs(const at::Tensor& images, const at::Tensor& blobs) {
  constexpr double haze_intensity = 0.85;
  const at::Tensor coordinates = compute_pixel_centers(images.size(2), images.options());
  const auto blob_params = blobs.unflatten(1, {-1, 4, 1}).unbind(2);  // each (B, blob count, 1)
  const auto compute_gaussian = [&](const at::Tensor& center) {
    return (-((coordinates - center) / blob_params[2]).square()).exp();
  };
  const at::Tensor transmittance = 1 - (blob_params[3] * compute_gaussian(blob_params[1])).unsqueeze(3) *
                                           compute_gaussian(blob_params[0]).unsqueeze(2);
  at::Tensor intensity_offset = images - haze_intensity;
  for (const at::Tensor& blob_transmittance : transmittance.split(1, 1)) intensity_offset *= blob_transmittance;
  return intensity_offset + haze_intensity;
}

at::Tensor bytes_to_unit_range(const at::Tensor& images) { return images.unsqueeze(1).to(at::kFloat).div_(255); }

}  // namespace

AugmentationParams sample_augmentation_params(const AugmentConfig& config, Random& random) {
  AugmentationParams image_params;
  for (int attempt = 0; attempt < 10 && config.crop_min_area < config.crop_max_area; ++attempt) {
    const double area = random.uniform(config.crop_min_area, config.crop_max_area);
    const double aspect_ratio = std::exp(random.uniform(std::log(3.0 / 4), std::log(4.0 / 3)));
    const double width = std::sqrt(area * aspect_ratio);
    const double height = std::sqrt(area / aspect_ratio);
    if (std::max(width, height) > std::sqrt(config.crop_max_area)) continue;
    image_params = {.crop_left = random.uniform(0, 1 - width),
                    .crop_top = random.uniform(0, 1 - height),
                    .crop_width = width,
                    .crop_height = height};
    break;
  }
  image_params.flipped = config.flip && random.bernoulli(0.5);
  image_params.rotation_degrees = random.uniform(-config.rotation, config.rotation);
  if (config.brightness > 0) image_params.brightness = random.uniform(1 - config.brightness, 1 + config.brightness);
  if (config.contrast > 0) image_params.contrast = random.uniform(1 - config.contrast, 1 + config.contrast);
  for (int i = 0; i < haze_blob_count && config.haze > 0; ++i) {
    image_params.haze_blobs.push_back({random.uniform(-0.7, 0.7), random.uniform(-0.5, 0.7), random.uniform(0.15, 0.6),
                                       random.uniform(0, config.haze)});
  }
  return image_params;
}

at::Tensor augmentation_params_to_tensor(std::span<const AugmentationParams> params) {
  std::vector<double> values;
  for (const AugmentationParams& image_params : params) {
    const double angle = image_params.rotation_degrees * std::numbers::pi / 180;
    values.insert(
        values.end(),
        {std::cos(angle), std::sin(angle), image_params.flipped ? -image_params.crop_width : image_params.crop_width,
         image_params.crop_height, 2 * image_params.crop_left + image_params.crop_width - 1,
         2 * image_params.crop_top + image_params.crop_height - 1, image_params.brightness, image_params.contrast});
    for (const auto& [x, y, radius, opacity] : image_params.haze_blobs)
      values.insert(values.end(), {x, y, radius, opacity});
  }
  return at::tensor(values, at::kFloat).view({std::ssize(params), -1});
}

at::Tensor apply_geometric_augmentation(const at::Tensor& images, const at::Tensor& params, int64_t image_size) {
  const auto param_columns = params.unsqueeze(2).unsqueeze(3).unbind(1);
  const auto [cos, sin, scale_x, scale_y, center_x, center_y] = std::tie(
      param_columns[0], param_columns[1], param_columns[2], param_columns[3], param_columns[4], param_columns[5]);

  // The grid maps each output pixel through the inverse rotation and then into the crop.
  const at::Tensor coordinates = compute_pixel_centers(image_size, cos.options());
  const at::Tensor x = coordinates.view({1, 1, image_size});
  const at::Tensor y = coordinates.view({1, image_size, 1});
  const at::Tensor x_in_crop = cos * x - sin * y;  // (B, size, size)
  const at::Tensor y_in_crop = sin * x + cos * y;
  const at::Tensor grid = at::stack({x_in_crop * scale_x + center_x, y_in_crop * scale_y + center_y}, 3);
  const at::Tensor is_outside_crop = at::maximum(x_in_crop.abs(), y_in_crop.abs()) > 1;

  constexpr int64_t bilinear = 0;
  constexpr int64_t border_padding = 1;
  return at::grid_sampler_2d(bytes_to_unit_range(images), grid, bilinear, border_padding, /*align_corners=*/false)
      .masked_fill_(is_outside_crop.unsqueeze(1), 0);
}

at::Tensor apply_augmentation(const at::Tensor& images, const at::Tensor& params, int64_t image_size) {
  const auto get_param = [&](int64_t param_index) { return params.select(1, param_index).view({-1, 1, 1, 1}); };
  const at::Tensor blobs = params.slice(1, geometric_param_count + 2);
  at::Tensor augmented_images = apply_geometric_augmentation(images, params, image_size);
  if (blobs.numel() > 0) augmented_images = apply_haze_blobs(augmented_images, blobs);
  augmented_images.mul_(get_param(geometric_param_count)).clamp_max_(1);
  const at::Tensor contrast = get_param(geometric_param_count + 1);
  return at::addcmul(augmented_images.mean({2, 3}, /*keepdim=*/true) * (1 - contrast), augmented_images, contrast)
      .clamp_(0, 1);
}

at::Tensor center_crop(const at::Tensor& images, int64_t image_size) {
  return bytes_to_unit_range(get_center_crop_view(images, image_size));
}

at::Tensor get_center_crop_view(const at::Tensor& images, int64_t image_size) {
  // The margin is rounded half to even, as in torchvision.
  const int64_t margin = std::lrint(static_cast<double>(images.size(1) - image_size) / 2);
  return images.narrow(-2, margin, image_size).narrow(-1, margin, image_size);
}

}  // namespace cxrsev
