#include "cxrsev/imaging/plausibility.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <numeric>

#include "luma.hpp"

namespace cxrsev {
namespace {

constexpr int min_plausible_image_size = 8;
constexpr int max_aspect_ratio = 8;
constexpr int sample_grid_size = 64;
// An image is nearly constant if this percentage of its pixels is within this many consecutive intensity levels.
constexpr size_t constant_pixel_percentage = 99;
constexpr int constant_level_count = 8;
// Min-max scaling stretches noise to full contrast, so the range of the stored values must also be at least this large.
constexpr int min_stored_range = 4;

// Calls `visit` with the index of each visible pixel on a uniform grid of at most `grid_size` rows and columns.
template <class Visit>
void visit_pixel_grid(const Image& image, int grid_size, Visit visit) {
  const int row_step = (image.metadata.rows - 1) / grid_size + 1;
  const int column_step = (image.metadata.columns - 1) / grid_size + 1;
  for (int row = 0; row < image.metadata.rows; row += row_step) {
    for (int column = 0; column < image.metadata.columns; column += column_step) {
      const size_t index = static_cast<size_t>(row) * image.metadata.columns + column;
      if (image.shutter_mask.empty() || image.shutter_mask[index] == 0) visit(index);
    }
  }
}

float get_intensity(const Image& image, size_t pixel_index) {
  const auto get_sample = [&](size_t sample) {
    return image.display_lut[image.pixel_codes[pixel_index * image.channel_count + sample]];
  };
  return image.channel_count == 1 ? get_sample(0) : compute_luma(get_sample(0), get_sample(1), get_sample(2));
}

bool is_nearly_constant(const Image& image, int grid_size) {
  std::array<size_t, 256> histogram{};
  int min_value = 65535;
  int max_value = -65535;
  visit_pixel_grid(image, grid_size, [&](size_t index) {
    ++histogram[static_cast<size_t>(get_intensity(image, index))];
    const int value = image.get_stored_value(image.pixel_codes[index * image.channel_count]);
    min_value = std::min(min_value, value);
    max_value = std::max(max_value, value);
  });
  if (image.channel_count == 1 && image.metadata.bits_stored > 8 && max_value - min_value < min_stored_range)
    return true;
  const size_t pixel_count = std::reduce(histogram.begin(), histogram.end());
  for (auto bin = histogram.begin(); bin <= histogram.end() - constant_level_count; ++bin) {
    if (100 * std::reduce(bin, bin + constant_level_count) >= constant_pixel_percentage * pixel_count) return true;
  }
  return false;
}

// Negative Hounsfield units that are read as unsigned form a cluster at the top of the stored range, above a nearly
// empty middle. Declared padding, which is black, and saturation at the maximum code are not counted as wrapped values.
bool has_wrapped_ct_values(const Image& image) {
  const ImageMetadata& metadata = image.metadata;
  if (metadata.modality != "CT" || metadata.is_signed || metadata.bits_stored < 12 || image.channel_count != 1)
    return false;
  const int code_count = 1 << metadata.bits_stored;
  const int min_middle_code = code_count / 8 * 3;
  const int min_wrapped_code = std::max(code_count / 8 * 5, code_count - 4096);
  size_t pixel_count = 0;
  size_t middle_count = 0;
  size_t wrapped_count = 0;
  visit_pixel_grid(image, sample_grid_size, [&](size_t index) {
    const int code = image.pixel_codes[index];
    ++pixel_count;
    if (code < min_middle_code || code == code_count - 1 || image.display_lut[code] == 0) return;
    ++(code < min_wrapped_code ? middle_count : wrapped_count);
  });
  return 50 * wrapped_count > pixel_count && wrapped_count > middle_count;
}

}  // namespace

std::string find_implausibility(const Image& image) {
  const ImageMetadata& metadata = image.metadata;
  const auto [short_size, long_size] = std::minmax(metadata.rows, metadata.columns);
  if (short_size < min_plausible_image_size) {
    return fmt::format("the image is {} x {} pixels, expected at least {} rows and columns", metadata.columns,
                       metadata.rows, min_plausible_image_size);
  }
  if (long_size > int64_t{max_aspect_ratio} * short_size) {
    return fmt::format("the image is {} x {} pixels, expected an aspect ratio of at most {}:1", metadata.columns,
                       metadata.rows, max_aspect_ratio);
  }
  if (has_wrapped_ct_values(image)) {
    return "PixelRepresentation is 0 (unsigned), but the CT image holds wrapped signed values; set it to 1";
  }
  // The grid can alias a periodic pattern, so a positive result is confirmed on every pixel.
  if (is_nearly_constant(image, sample_grid_size) && is_nearly_constant(image, long_size)) {
    return "the image has a constant or nearly constant intensity";
  }
  return "";
}

}  // namespace cxrsev
