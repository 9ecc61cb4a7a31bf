// Expands a study file, which is a list of commands with variables and loops, into steps.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "cxrsev/core/json.hpp"

namespace cxrsev {

struct StudyStep {
  std::string name;
  Strings arguments;
  std::string error_hint;    // appended to the error message if the step fails
  bool show_result = false;  // if true, the study prints this step's result
};

using StudyVariables = std::map<std::string, std::string>;

// Expands every `for` loop and ${variable}. `variables` holds the built-in variables, and `overrides` holds NAME=VALUE
// for declared ones. `source_name` prefixes error messages.
std::vector<StudyStep> plan_study(const Json& study, StudyVariables variables, const Strings& overrides,
                                  const std::string& source_name);

}  // namespace cxrsev
