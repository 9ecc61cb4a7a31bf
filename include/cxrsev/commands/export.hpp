// Declares the export command, which writes a manifest's images as PNG files, in one directory per class.
#pragma once

#include "cxrsev/commands/common.hpp"
#include "cxrsev/formats/tables/table.hpp"

namespace cxrsev {

struct ExportOptions {
  fs::path manifest_file;
  std::optional<int> image_size;  // if unset, images are not resized
  bool by_split = false;
  fs::path output_directory;
};

std::vector<OutputSpec> list_export_outputs(const ExportOptions& options);
// Returns the manifest of the PNG files, which it also writes to the output directory.
Table run_export(const ExportOptions& options);

}  // namespace cxrsev
