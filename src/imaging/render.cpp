// Applies an image's display lookup table, and resamples the result to 8-bit grayscale.
#include <algorithm>
#include <cmath>

#include "cxrsev/imaging/image.hpp"
#include "luma.hpp"

namespace cxrsev {
namespace {

// A 1D filter in which output pixel i reads `tap_count` source pixels from `start_indices[i]`. `weights` has shape
// [tap_count, output size], so that the inner loops run over a whole output row.
struct ResamplingFilter {
  size_t tap_count = 0;
  std::vector<int> start_indices;
  std::vector<float> weights;

  std::span<const float> get_tap_weights(size_t index) const {
    return std::span(weights).subspan(index * start_indices.size(), start_indices.size());
  }
};

// Returns a triangle filter. Its support widens when downsampling, so that every source pixel contributes.
ResamplingFilter create_triangle_filter(int source_size, int target_size) {
  const double scale = static_cast<double>(source_size) / target_size;
  const double support = std::max(scale, 1.0);
  const int tap_count = std::min(source_size, static_cast<int>(std::ceil(2 * support)));
  ResamplingFilter filter{.tap_count = static_cast<size_t>(tap_count),
                          .weights = std::vector<float>(static_cast<size_t>(tap_count) * target_size)};
  for (int i = 0; i < target_size; ++i) {
    const double center = (i + 0.5) * scale;
    const int start_index = std::clamp(static_cast<int>(std::lround(center - support)), 0, source_size - tap_count);
    const auto compute_weight = [&](int tap) {
      return std::max(0.0, 1 - std::abs(start_index + tap + 0.5 - center) / support);
    };
    double sum = 0;
    for (int tap = 0; tap < tap_count; ++tap) sum += compute_weight(tap);
    for (int tap = 0; tap < tap_count; ++tap)
      filter.weights[tap * target_size + i] = static_cast<float>(compute_weight(tap) / sum);
    filter.start_indices.push_back(start_index);
  }
  return filter;
}

// Returns whether the pixel codes equal the display intensities, as in most 8-bit files.
bool has_identity_display_lut(const Image& image) {
  for (size_t code = 0; code < image.display_lut.size(); ++code) {
    if (image.display_lut[code] != static_cast<float>(code)) return false;
  }
  return image.channel_count == 1 && image.shutter_mask.empty();
}

void compute_row_intensities(const Image& image, int row, std::span<float> intensities) {
  const uint16_t* codes = &image.pixel_codes[static_cast<size_t>(row) * intensities.size() * image.channel_count];
  const float* display_lut = image.display_lut.data();
  if (image.channel_count == 1) {
    for (size_t x = 0; x < intensities.size(); ++x) intensities[x] = display_lut[codes[x]];
  } else {
    for (size_t x = 0; x < intensities.size(); ++x) {
      intensities[x] =
          compute_luma(display_lut[codes[3 * x]], display_lut[codes[3 * x + 1]], display_lut[codes[3 * x + 2]]);
    }
  }
  if (image.shutter_mask.empty()) return;
  const uint8_t* is_hidden = &image.shutter_mask[row * intensities.size()];
  for (size_t x = 0; x < intensities.size(); ++x) intensities[x] = is_hidden[x] == 0 ? intensities[x] : 0;
}

// The clones use no fused multiply-add, so that every CPU produces the same pixels.
// Clang 22, which builds the fuzzers, does not emit the inline functions that these clones call.
#if defined(__x86_64__) && !defined(__clang__)
[[gnu::target_clones("avx2", "default")]]
#endif
Pixels resample_image(const Image& image, int height, int width) {
  const ResamplingFilter vertical_filter = create_triangle_filter(image.metadata.rows, height);
  const ResamplingFilter horizontal_filter = create_triangle_filter(image.metadata.columns, width);
  const size_t source_width = image.metadata.columns;

  // Only the source rows under the filter are held as floats, in a ring buffer that stays in the cache.
  std::vector<float> ring_buffer(vertical_filter.tap_count * source_width);
  const auto get_buffered_row = [&](size_t row) {
    return std::span(ring_buffer).subspan(row % vertical_filter.tap_count * source_width, source_width);
  };

  Pixels pixels(static_cast<size_t>(height) * width);
  std::vector<float> filtered_row(source_width);
  std::vector<float> output_row(width);
  const bool is_identity_lut = has_identity_display_lut(image);
  int next_source_row = 0;
  for (int y = 0; y < height; ++y) {
    std::ranges::fill(filtered_row, 0.0F);
    for (size_t tap = 0; tap < vertical_filter.tap_count; ++tap) {
      const int row = vertical_filter.start_indices[y] + static_cast<int>(tap);
      for (; next_source_row <= row; ++next_source_row) {
        if (is_identity_lut) {
          std::copy_n(&image.pixel_codes[next_source_row * source_width], source_width,
                      get_buffered_row(next_source_row).data());
        } else {
          compute_row_intensities(image, next_source_row, get_buffered_row(next_source_row));
        }
      }
      const std::span<const float> source = get_buffered_row(row);
      const float weight = vertical_filter.get_tap_weights(tap)[y];
      for (size_t x = 0; x < source_width; ++x) filtered_row[x] += weight * source[x];
    }
    std::ranges::fill(output_row, 0.5F);  // so that truncation rounds
    for (size_t tap = 0; tap < horizontal_filter.tap_count; ++tap) {
      const std::span<const float> weights = horizontal_filter.get_tap_weights(tap);
      for (size_t x = 0; x < output_row.size(); ++x)
        output_row[x] += weights[x] * filtered_row[horizontal_filter.start_indices[x] + tap];
    }
    std::ranges::transform(output_row, &pixels[y * output_row.size()],
                           [](float value) { return static_cast<uint8_t>(value); });
  }
  return pixels;
}

}  // namespace

Pixels render_image(const Image& image, int height, int width) {
  if (height != image.metadata.rows || width != image.metadata.columns) return resample_image(image, height, width);
  Pixels pixels(static_cast<size_t>(height) * width);
  std::vector<float> output_row(width);
  for (int y = 0; y < height; ++y) {
    compute_row_intensities(image, y, output_row);
    for (float& intensity : output_row) intensity += 0.5F;  // so that truncation rounds
    std::ranges::transform(output_row, &pixels[y * output_row.size()],
                           [](float intensity) { return static_cast<uint8_t>(intensity); });
  }
  return pixels;
}

}  // namespace cxrsev
