#include "cxrsev/engine/data/augment.hpp"

#include "support/tensors.hpp"

namespace cxrsev {
namespace {

const at::Tensor& get_test_image() {
  static const at::Tensor pixels = ((create_seeded_tensor("picture", {1, 16, 16}) + 0.5) * 255).to(at::kByte);
  return pixels;
}

at::Tensor augment_test_image(const AugmentationParams& params, int64_t image_size = 16) {
  return 255 * apply_augmentation(get_test_image().to(get_test_device()),
                                  augmentation_params_to_tensor({&params, 1}).to(get_test_device()), image_size);
}

TEST(Augment, AppliesCropFlipAndRotation) {
  EXPECT_LT(compute_max_abs_diff(augment_test_image({}), get_test_image()), 1e-3);
  EXPECT_LT(compute_max_abs_diff(augment_test_image({.flipped = true}), get_test_image().flip(2)), 1e-3);
  EXPECT_LT(compute_max_abs_diff(augment_test_image({.rotation_degrees = 90}), get_test_image().rot90(1, {1, 2})),
            1e-3);
  EXPECT_LT(compute_max_abs_diff(augment_test_image({0.5, 0.25, 0.5, 0.5, true, 90}, 8),
                                 get_test_image().narrow(1, 4, 8).narrow(2, 8, 8).flip(2).rot90(1, {1, 2})),
            1e-3);
}

TEST(Augment, ResamplesBilinearlyAndZeroFillsRotatedCorners) {
  const at::Tensor resized_image =
      at::upsample_bilinear2d(get_test_image().unsqueeze(0).to(at::kFloat), {23, 23}, false);
  EXPECT_LT(compute_max_abs_diff(augment_test_image({}, 23), resized_image), 1e-3);
  EXPECT_EQ(augment_test_image({0.25, 0.25, 0.5, 0.5, false, 30}).flatten()[0].item<float>(), 0);
}

TEST(Augment, AppliesBrightnessThenContrastAboutTheMean) {
  const at::Tensor brightened_image = (get_test_image() * 1.15).clamp_max(255);
  const at::Tensor expected = (1.1 * brightened_image - 0.1 * brightened_image.mean()).clamp(0, 255);
  EXPECT_LT(compute_max_abs_diff(augment_test_image({.brightness = 1.15, .contrast = 1.1}), expected), 1e-3);
}

TEST(Augment, SampledParamsStayWithinConfiguredRanges) {
  Random random(1);
  int flipped_count = 0;
  for (int i = 0; i < 2000; ++i) {
    const AugmentationParams params = sample_augmentation_params({}, random);
    ASSERT_GE(params.crop_width * params.crop_height, 0.8);
    ASSERT_TRUE(params.crop_left >= 0 && params.crop_left + params.crop_width <= 1 && params.crop_top >= 0 &&
                params.crop_top + params.crop_height <= 1);
    ASSERT_LE(std::abs(params.rotation_degrees), 10);
    flipped_count += params.flipped ? 1 : 0;
  }
  EXPECT_NEAR(flipped_count, 1000, 70);
  EXPECT_LT(
      compute_max_abs_diff(augment_test_image(sample_augmentation_params({1, false, 0}, random)), get_test_image()),
      1e-3);
}

TEST(Augment, CenterCropMatchesTorchvision) {
  EXPECT_LT(
      compute_max_abs_diff(255 * center_crop(get_test_image(), 13), get_test_image().narrow(1, 2, 13).narrow(2, 2, 13)),
      1e-3);
}

}  // namespace
}  // namespace cxrsev
