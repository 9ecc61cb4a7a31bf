// Checks whether a readable image is a valid input for a model.
#pragma once

#include <string>

#include "cxrsev/imaging/image.hpp"

namespace cxrsev {

// Returns why `image` cannot be a usable radiograph or CT slice, without its path, or "" if it can. The reasons are a
// tiny size, an extreme aspect ratio, signed CT values marked as unsigned, and a constant or nearly constant intensity.
// For a plausible image, it reads at most 4,096 pixels.
std::string find_implausibility(const Image& image);

// Each member is "" if it is unknown, and otherwise has at most 16 ASCII letters.
struct ImageDomain {
  std::string modality;     // "radiograph", or a DICOM code such as "CT"
  std::string body_region;  // "chest", or another body part in lowercase

  bool operator==(const ImageDomain&) const = default;
};

ImageDomain get_image_domain(const ImageMetadata& metadata);

}  // namespace cxrsev
