// Provides the reference values for the severity models.
#pragma once

#include <nlohmann/json.hpp>

#include "cxrsev/core/json.hpp"
#include "support/files.hpp"

namespace cxrsev {

// Returns one section of the file that scripts/reference/severity.py generates.
inline const Json& get_severity_reference(const char* section_name) {
  static const Json reference = read_json(get_source_path("tests/reference/severity.json"));
  return reference.at(section_name);
}

}  // namespace cxrsev
