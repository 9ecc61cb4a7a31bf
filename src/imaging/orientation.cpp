// Maps pixels and boxes between a file's stored orientation and the standard orientation.
#include <algorithm>

#include "decoders.hpp"

namespace cxrsev {
namespace {

// `input` has `width` pixels in a row and `channel_count` interleaved values in a pixel.
template <class Sample>
std::vector<Sample> apply_reorientation(std::vector<Sample> input, size_t width, size_t channel_count,
                                        const Reorientation& reorientation) {
  if (reorientation.is_identity() || input.empty()) return input;
  const size_t height = input.size() / channel_count / width;
  const size_t output_height = reorientation.transpose ? width : height;
  const size_t output_width = reorientation.transpose ? height : width;
  std::vector<Sample> output(input.size());
  auto destination = output.begin();
  for (size_t row = 0; row < output_height; ++row) {
    const size_t y = reorientation.flip_vertical ? output_height - 1 - row : row;
    for (size_t column = 0; column < output_width; ++column) {
      const size_t x = reorientation.flip_horizontal ? output_width - 1 - column : column;
      const size_t index = reorientation.transpose ? x * width + y : y * width + x;
      for (size_t channel = 0; channel < channel_count; ++channel)
        *destination++ = input[index * channel_count + channel];
    }
  }
  return output;
}

// `output_height` and `output_width` are the size of the image after `reorientation`.
Box apply_reorientation(Box box, int output_height, int output_width, const Reorientation& reorientation) {
  if (reorientation.transpose) box = {.x = box.y, .y = box.x, .width = box.height, .height = box.width};
  if (reorientation.flip_horizontal) box.x = output_width - box.x - box.width;
  if (reorientation.flip_vertical) box.y = output_height - box.y - box.height;
  return box;
}

Reorientation invert_reorientation(Reorientation reorientation) {
  if (reorientation.transpose) std::swap(reorientation.flip_horizontal, reorientation.flip_vertical);
  return reorientation;
}

}  // namespace

void reorient_pixels(Image& image) {
  const int width = image.metadata.get_stored_columns();
  image.pixel_codes =
      apply_reorientation(std::move(image.pixel_codes), width, image.channel_count, image.metadata.reorientation);
  image.shutter_mask = to_standard_orientation(std::move(image.shutter_mask), width, image.metadata);
}

Pixels to_standard_orientation(Pixels pixels, int width, const ImageMetadata& metadata) {
  return apply_reorientation(std::move(pixels), width, 1, metadata.reorientation);
}

Pixels to_stored_orientation(Pixels pixels, int width, const ImageMetadata& metadata) {
  return apply_reorientation(std::move(pixels), width, 1, invert_reorientation(metadata.reorientation));
}

Box to_standard_orientation(Box box, const ImageMetadata& metadata) {
  return apply_reorientation(box, metadata.rows, metadata.columns, metadata.reorientation);
}

Box to_stored_orientation(Box box, const ImageMetadata& metadata) {
  return apply_reorientation(box, metadata.get_stored_rows(), metadata.get_stored_columns(),
                             invert_reorientation(metadata.reorientation));
}

}  // namespace cxrsev
