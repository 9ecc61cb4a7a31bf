// Declares the inspect command, which reports the metadata and pixel statistics of images, and renders them as a model
// receives them.
#pragma once

#include "cxrsev/commands/common.hpp"
#include "cxrsev/imaging/image.hpp"

namespace cxrsev {

struct InspectOptions {
  Paths image_paths;
  fs::path png_directory;         // optional
  std::optional<int> image_size;  // if unset, images are not resized
};

// Describes one image.
struct InspectResult {
  fs::path file;
  std::string error;  // if not empty, the fields below are unset
  ImageMetadata metadata;
  std::string transform;              // describes the mapping from stored values to intensities
  std::string implausibility_reason;  // set if a model would reject the image
  // Statistics of the first frame's stored values.
  int min_value = 0;
  int max_value = 0;
  double mean_value = 0;
  fs::path png_file;
};

std::vector<OutputSpec> list_inspect_outputs(const InspectOptions& options);
std::vector<InspectResult> run_inspect(const InspectOptions& options);

}  // namespace cxrsev
