// Renders an image as a PNG file, for `inspect` and `export`.
#pragma once

#include <optional>
#include <string>

#include "cxrsev/imaging/image.hpp"
#include "cxrsev/imaging/writers.hpp"

namespace cxrsev {

// Returns the bytes of an 8-bit PNG file. If `image_size` is set, the image is resized to a square of that size.
inline std::string render_image_to_png(const Image& image, std::optional<int> image_size) {
  const int height = image_size.value_or(image.metadata.rows);
  return encode_png(render_image(image, height, image_size.value_or(image.metadata.columns)), height);
}

}  // namespace cxrsev
