// Renders saliency maps over radiographs.
#pragma once

#include <span>

#include "cxrsev/formats/tables/boxes.hpp"
#include "cxrsev/imaging/image.hpp"

namespace cxrsev {

// Returns a color PNG of the size of `image`, with `saliency` (0 to 1) blended in and the contours of `lung_mask` and
// `boxes` drawn. `saliency` and `lung_mask` are square, cover the whole image and are in standard orientation;
// `lung_mask` may be empty. `boxes` are in stored coordinates.
std::string encode_overlay(const Image& image, std::span<const float> saliency, const std::vector<Box>& boxes,
                           const Pixels& lung_mask);

// Resizes the image in `overlay_file` to `image_size` x `image_size`, and returns it as a PNG data URI.
std::string create_thumbnail_data_uri(const fs::path& overlay_file, int image_size);

}  // namespace cxrsev
