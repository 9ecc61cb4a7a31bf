// Encodes 8-bit grayscale images as PNG or DICOM files.
#pragma once

#include <string>

#include "cxrsev/formats/artifacts/image_cache.hpp"

namespace cxrsev {

std::string encode_png(const Pixels& pixels, int height);

// Returns the PNG as a data URI, for a self-contained HTML page.
std::string encode_png_data_uri(const Pixels& pixels, int height);

struct SyntheticStudy {
  std::string id;
  std::string sex;
  int age = 0;
  std::string view;
};

// Returns a square DICOM secondary capture in the format of RSNA's files, marked as synthetic. The output is
// deterministic.
std::string encode_synthetic_dicom(const Pixels& pixels, int image_size, const SyntheticStudy& study);

}  // namespace cxrsev
