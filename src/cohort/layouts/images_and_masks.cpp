// Reads an images/ directory and a sibling masks/ directory, in which each mask is named after its image.
#include "cohort/indexing/image_entries.hpp"
#include "cxrsev/cohort/image_ids.hpp"
#include "cxrsev/formats/tables/columns.hpp"
#include "layout.hpp"

namespace cxrsev {
namespace {

bool has_image_and_mask_directories(const DirectoryIndexSpec& spec) {
  const fs::path directory = resolve_path(spec.directory);
  return fs::is_directory(directory / "images") && fs::is_directory(directory / "masks");
}

DirectoryIndex read_images_and_masks(const DirectoryIndexSpec& spec) {
  const fs::path directory = resolve_path(spec.directory);
  Table manifest = create_manifest(scan_image_directory(directory / "images"), spec.keep_file_ids);
  manifest.set_column(columns::mask, find_row_masks(directory / "masks", manifest));

  DirectoryIndex index;
  RowIndices masked_rows;
  for (size_t row = 0; row < manifest.size(); ++row) {
    if (manifest.get_column(columns::mask)[row].empty()) {
      const fs::path image_file = manifest.get_column(columns::path)[row];
      index.excluded_files.add_row({image_file.lexically_relative(directory).string(), "has no mask"});
    } else {
      masked_rows.push_back(row);
    }
  }
  index.manifest = manifest.select_rows(masked_rows);
  return index;
}

}  // namespace

// NOLINTNEXTLINE(misc-use-internal-linkage): declared in registry.cpp
DatasetLayout get_images_and_masks_layout() {
  return {.name = "images_and_masks", .detect = has_image_and_mask_directories, .read = read_images_and_masks};
}

}  // namespace cxrsev
