// Formats tables for a command's text and JSON output.
#pragma once

#include <string>

#include "cxrsev/commands/common.hpp"
#include "cxrsev/core/json.hpp"
#include "cxrsev/formats/tables/manifest.hpp"

namespace cxrsev {

// Returns aligned columns. If a numeric column has a value with more than six decimals, it is rounded to four.
// `column_names` selects the columns; if it is empty, all are printed.
std::string format_text_table(const Table& table, const Strings& column_names = {});
// Returns a table of image counts, with `heading` above the keys of `counts`.
std::string format_counts_table(const std::string& heading, const ValueCounts& counts);
// Returns a line that reports unreadable images, or an empty string if there are none.
std::string format_skipped_count(size_t skipped_count);

// Returns an array with an object for each row. Blank cells become null. Except in `text_columns`, numeric cells become
// numbers.
Json table_to_json(const Table& table, const Strings& text_columns);

}  // namespace cxrsev
