// Reports the program version and locates the installed data files.
#pragma once

#include <map>
#include <string>

#include "cxrsev/core/io/files.hpp"

namespace cxrsev {

std::string get_program_version();

// Maps the name of each third-party library to its version.
using LibraryVersions = std::map<std::string, std::string>;

// Returns the directory in which an installation stores configs/ and examples/. It does not exist in a build tree.
fs::path get_installed_data_directory();

// Returns the installed copy of `file` if the path starts with configs/ and does not exist locally. Otherwise returns
// `file`.
fs::path resolve_local_or_installed_config(const fs::path& file);

}  // namespace cxrsev
