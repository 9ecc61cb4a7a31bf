// Converts the output of a segmentation model to a binary lung mask.
#pragma once

#include "cxrsev/formats/artifacts/image_cache.hpp"

namespace cxrsev {

// Resizes the square `probability_map` (0 to 255) to [height, width] and thresholds it. Returns the two largest
// connected components, with their holes filled.
Pixels extract_lung_mask(const Pixels& probability_map, int height, int width);

}  // namespace cxrsev
