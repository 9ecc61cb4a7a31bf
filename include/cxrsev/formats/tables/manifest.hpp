// Reads and writes the manifest, a table with one row per image. In memory, its paths are absolute and its values are
// normalized.
#pragma once

#include <string>

#include "cxrsev/core/io/files.hpp"
#include "cxrsev/formats/tables/image_table.hpp"
#include "cxrsev/formats/tables/labels.hpp"
#include "cxrsev/formats/tables/row_groups.hpp"
#include "cxrsev/formats/tables/splits.hpp"
#include "cxrsev/formats/tables/table.hpp"

namespace cxrsev {

// Reads an image table and resolves its `path` and `mask` cells against the directory of `path`.
Table read_manifest(const fs::path& path);
// Returns the CSV text to store at `path`, with file paths relative to its directory.
std::string format_manifest(const fs::path& path, Table manifest);

// Writes the manifest. Requires --force if the existing file has a column that `manifest` lacks, such as `split`.
void save_manifest(const fs::path& path, const Table& manifest);
// Returns the image path of each row. Throws an InputError if any is blank.
Paths get_image_paths(const Table& manifest);

// Copies the columns that every derived table inherits: split, patient, subgroups and provenance.
void copy_passthrough_columns(const Table& source, Table& destination);

}  // namespace cxrsev
