// Generates synthetic chest phantoms with opacities, to run the pipeline without data. They are not radiographs.
#pragma once

#include <cstdint>

#include "cxrsev/core/io/files.hpp"

namespace cxrsev {

struct PhantomOptions {
  int image_count = 720;
  int image_size = 128;
  uint64_t seed = 42;
};

// Writes the Kaggle RSNA layout (DICOM files, labels with boxes, classes) and a metadata.csv that names the patients.
void write_phantoms(const fs::path& output_directory, const PhantomOptions& options);

}  // namespace cxrsev
