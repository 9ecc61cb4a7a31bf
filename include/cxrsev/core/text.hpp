// Provides string utilities for names, table cells and numbers.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace cxrsev {

using Strings = std::vector<std::string>;

// Removes leading and trailing whitespace, including the no-break spaces that spreadsheets export.
std::string_view trim(std::string_view text);
std::string to_lower(std::string_view text);
Strings split_text(std::string_view text, char separator);
std::string join(const Strings& parts, std::string_view separator = ", ");
// Returns the first 8 names separated by commas, followed by "and N more" if there are more.
std::string join_truncated(const Strings& names);
bool contains(const Strings& names, std::string_view name);
std::optional<size_t> find_index(const Strings& names, std::string_view name);
// Returns true if every character is a lowercase hexadecimal digit (0-9, a-f). The caller checks the length.
bool is_hexadecimal(std::string_view text);

// Returns nullopt unless all of `text` is a finite number. The decimal separator is a point.
std::optional<double> parse_number(std::string_view text);
// Returns the shortest text that parses back to `value`, or an empty string for NaN.
std::string format_number(double value);

// Returns "; did you mean 'NEAREST'?" if a candidate is within a small edit distance of `name`, else an empty string.
std::string format_suggestion(std::string_view name, const Strings& candidates);

// Returns nullopt if the variable is unset or empty.
std::optional<std::string> get_environment_variable(const char* name);

}  // namespace cxrsev
