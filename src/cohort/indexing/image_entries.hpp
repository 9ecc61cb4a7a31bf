// Declares the steps common to all layouts: scanning a directory for images, and building a manifest from the labeled
// entries.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "cxrsev/cohort/directory_index.hpp"
#include "cxrsev/imaging/identifiers.hpp"

namespace cxrsev {

struct ImageEntry {
  fs::path path;
  fs::path relative_path;  // relative to the indexed directory
  ImageHeader header;
  std::string header_error;
  std::string patient_id;                    // from the header, with letter case unified across all images
  std::string sheet_patient_id;              // from the label sheet
  std::map<std::string, std::string> cells;  // manifest cells by column name
  std::string exclusion_reason;
};

// Lists the images under `directory`, and reads their headers.
std::vector<ImageEntry> scan_image_directory(const fs::path& directory);

// Returns the `id` and `path` columns. Ids are those of create_manifest_from_files() if `keep_file_ids` is set or no
// image has a patient identifier, and pseudonyms otherwise.
Table create_manifest(const std::vector<ImageEntry>& images, bool keep_file_ids);

// Returns the manifest and the excluded files of `images`, each of which has a `label` cell or an `exclusion_reason`.
// Also excludes images by header and view. Throws InputError if no image remains.
DirectoryIndex build_labeled_index(std::vector<ImageEntry> images, const DirectoryIndexSpec& spec);

}  // namespace cxrsev
