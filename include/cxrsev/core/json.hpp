// Reads and writes JSON. Objects preserve insertion order, which determines the order of classes and grid axes.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

#include "cxrsev/core/io/files.hpp"
#include "cxrsev/core/text.hpp"

namespace cxrsev {

using Json = nlohmann::ordered_json;

// Accepts comments. Throws an InputError that names `source` for invalid syntax, duplicate keys or deep nesting.
Json parse_json(std::string_view text, const std::string& source);
Json read_json(const fs::path& path);
void write_json(const fs::path& path, const Json& value);
std::string format_json(const Json& value, int indent = -1);
// Returns a string value without quotes, and any other value as JSON text.
std::string format_json_unquoted(const Json& value);

// Throws an InputError unless `value` is an object whose keys are all in `allowed_keys`.
void check_json_keys(const Json& value, const Strings& allowed_keys, const std::string& source);

}  // namespace cxrsev
