// Reads the two label files of the RSNA 2018 challenge.
#pragma once

#include <string>
#include <vector>

#include "cxrsev/core/io/files.hpp"
#include "cxrsev/formats/tables/boxes.hpp"

namespace cxrsev {

struct RsnaAnnotation {
  std::string id;
  std::string label;  // `opacity` or `negative`, until apply_rsna_classes() refines it
  std::vector<Box> source_boxes;
  fs::path file;  // empty unless the image directory has it
};

// Returns one annotation per image, in order of first appearance.
std::vector<RsnaAnnotation> read_rsna_labels(const fs::path& path);

// Returns the class file next to `labels_file`, or an empty path if there is none.
fs::path find_class_info_file(const fs::path& labels_file);
// Sets each `label` from the class file at `path`. Throws InputError if a class is missing or contradicts its Target.
void apply_rsna_classes(const fs::path& path, std::vector<RsnaAnnotation>& images);

}  // namespace cxrsev
