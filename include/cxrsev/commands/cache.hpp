// Declares the cache command, which shows the size of the cache, and clears it.
#pragma once

#include <map>

#include "cxrsev/commands/common.hpp"

namespace cxrsev {

struct CacheResult {
  fs::path directory;
  std::map<std::string, uint64_t> bytes_by_subdirectory;  // keyed by the path relative to `directory`
  uint64_t total_bytes = 0;
  uint64_t limit_bytes = 0;
  uint64_t removed_bytes = 0;
};

// Returns the cache's usage, after clearing it if `should_clear` is set. Throws if a segment cannot be removed.
CacheResult run_cache(bool should_clear, const Runtime& runtime);

// Prunes the cache to its size limit if this process has added to it, but keeps the segments that this process has
// used. The application calls it after each command.
void enforce_cache_limit(const Runtime& runtime);

}  // namespace cxrsev
