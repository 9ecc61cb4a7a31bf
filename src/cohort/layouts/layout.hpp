// Declares DatasetLayout: a convention for storing images and their labels in a directory.
//
// To add a layout, create a file in this directory that defines `DatasetLayout get_NAME_layout()`, and list that
// function in registry.cpp. images_and_masks.cpp is the shortest example.
#pragma once

#include "cxrsev/cohort/directory_index.hpp"

namespace cxrsev {

struct DatasetLayout {
  // The value of DirectoryIndex::layout, unless `read` sets a more specific one.
  const char* name = nullptr;
  // Returns whether `spec.directory` has this layout. It should decode no images.
  bool (*detect)(const DirectoryIndexSpec& spec) = nullptr;
  // Builds the index of a directory that `detect` accepted. Throws InputError if its contents are invalid.
  DirectoryIndex (*read)(const DirectoryIndexSpec& spec) = nullptr;
};

// Returns the first registered layout that matches `spec`.
DatasetLayout detect_layout(const DirectoryIndexSpec& spec);

}  // namespace cxrsev
