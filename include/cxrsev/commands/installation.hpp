// Describes this installation, for --version, --help and --reference.
#pragma once

#include "cxrsev/core/text.hpp"
#include "cxrsev/core/version.hpp"

namespace cxrsev {

struct InstallationInfo {
  LibraryVersions library_versions;
  std::map<std::string, std::string> devices;  // descriptions, keyed by the value for --device
  fs::path data_directory;                     // empty unless the program is installed
};

InstallationInfo get_installation_info();

// Returns the values that the config key `model.name` accepts.
Strings list_architecture_names();

}  // namespace cxrsev
