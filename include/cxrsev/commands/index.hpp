// Declares the index command, which creates a manifest from a directory of images.
#pragma once

#include "cxrsev/cohort/directory_index.hpp"
#include "cxrsev/commands/common.hpp"

namespace cxrsev {

struct IndexOptions {
  DirectoryIndexSpec sources;
  fs::path output_file;

  fs::path get_exclusions_file() const { return fs::path(output_file).replace_extension(".left-out.csv"); }
};

// Returns the image attributes that the keys of a label sheet can match: the DICOM identifiers, and "file".
Strings list_match_fields();

std::vector<OutputSpec> list_index_outputs(const IndexOptions& options);
DirectoryIndex run_index(const IndexOptions& options);

}  // namespace cxrsev
