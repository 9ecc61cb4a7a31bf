// Reads the CSV dialects that spreadsheets export, and writes RFC 4180 CSV with Unix line endings.
#pragma once

#include <string>
#include <string_view>

#include "cxrsev/core/io/files.hpp"
#include "cxrsev/formats/tables/table.hpp"

namespace cxrsev {

// Parses `text`, which errors refer to as `file`. The header is the first row that contains one of `key_columns`, and
// determines the delimiter (comma, semicolon or tab).
Table parse_csv(std::string_view text, const std::string& file, const Strings& key_columns);
Table read_csv(const fs::path& path, const Strings& key_columns);

// Accepts duplicate column names. As in pandas, the second column named NAME is renamed to NAME.1.
Table read_csv_with_duplicate_columns(const fs::path& path, const Strings& key_columns);

// Detects the delimiter from the first row.
Table read_headerless_csv(const fs::path& path, const Strings& column_names);

// Returns the column names without reading the rows, or an empty list if no header contains one of `key_columns`.
Strings read_csv_header(const fs::path& path, const Strings& key_columns);

// Prefixes an apostrophe to each cell that a spreadsheet would evaluate as a formula. parse_csv() removes the prefix.
std::string format_csv(const Table& table);
void write_csv(const fs::path& path, const Table& table);

}  // namespace cxrsev
