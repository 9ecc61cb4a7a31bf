// Declares the download command, which fills the hub cache with every weights file that a config or study names.
#pragma once

#include "cxrsev/commands/common.hpp"

namespace cxrsev {

struct DownloadOptions {
  fs::path config_or_study_file;
  Strings overrides;  // NAME=VALUE for config keys or study variables
};

struct DownloadedWeights {
  std::string hub_id;  // OWNER/NAME[@REVISION]
  fs::path file;
  uint64_t size_bytes = 0;
};

// Needs no data set. Cached files are listed without contacting the hub, and local paths are ignored.
std::vector<DownloadedWeights> run_download(const DownloadOptions& options, const CommandParser& parse_command);

}  // namespace cxrsev
