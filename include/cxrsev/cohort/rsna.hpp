// Converts the RSNA 2018 label files to a manifest with each image's annotated area and boxes.
#pragma once

#include <optional>

#include "cxrsev/core/io/files.hpp"
#include "cxrsev/formats/tables/boxes.hpp"
#include "cxrsev/formats/tables/table.hpp"

namespace cxrsev {

inline const std::string opacity_label = "opacity";
inline const std::string not_normal_label = "not_normal";
inline const std::string negative_label = "negative";

struct RsnaOptions {
  fs::path labels_file;
  fs::path class_info_file;  // optional; by default, searched for next to `labels_file`
  fs::path image_directory;  // optional
  fs::path metadata_file;    // optional
  // The size in pixels of the square images that were annotated, if the files were resized afterwards.
  std::optional<int> source_size;
  bool skip_missing = false;  // omit the images that have no file in `image_directory`
};

struct RsnaCohort {
  Table manifest;
  size_t positive_count = 0;
  size_t box_count = 0;
  fs::path class_info_file;  // empty if there was none
  size_t missing_count = 0;  // labeled images with no file, whether omitted or listed with a blank path
};

// Builds the manifest from the files in `options`. A missing `not_normal` image gets a blank path, since most pipelines
// exclude that class; any other missing image throws InputError. With `skip_missing`, all missing images are omitted.
RsnaCohort read_rsna_cohort(const RsnaOptions& options);

}  // namespace cxrsev
