// Binds each config key to its field in a Config.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "cxrsev/formats/config/config.hpp"

namespace cxrsev {

struct ConfigOption {
  std::string key;
  std::string help;
  std::string expected_format;  // completes "KEY must be ..."
  // Returns false if the value does not match `expected_format`. Both functions take the base directory of paths.
  std::function<bool(const Json&, const fs::path&)> set;
  std::function<Json(const fs::path&)> get;
};

std::vector<ConfigOption> bind_config_options(Config& config);

}  // namespace cxrsev
