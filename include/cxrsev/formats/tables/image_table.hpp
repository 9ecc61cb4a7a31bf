// Normalizes tables with one row per image id, such as manifests and predictions tables.
#pragma once

#include <optional>
#include <string_view>

#include "cxrsev/core/io/files.hpp"
#include "cxrsev/formats/tables/table.hpp"

namespace cxrsev {

// Replaces cells that differ only in letter case with the variant that is first in byte order.
void unify_letter_case(Strings& cells);

// Returns the age in years. Accepts "41", DICOM's "058Y", "006M", "002W" and "003D", and top-coded "90+" and ">89".
std::optional<double> parse_age(std::string_view text);

// Reads a CSV file that has an `id` column and applies normalize_image_table().
Table read_image_table(const fs::path& path);
// Normalizes the names and values of the standard columns that are present, and merges duplicate rows. Throws an
// InputError if a value is invalid or the table has no rows.
Table normalize_image_table(Table table);

}  // namespace cxrsev
