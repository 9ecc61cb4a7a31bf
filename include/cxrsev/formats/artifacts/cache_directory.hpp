// Lists the segment files of all caches under the cache directory, and evicts them in LRU order.
#pragma once

#include <chrono>

#include "cxrsev/core/io/files.hpp"

namespace cxrsev {

struct CacheSegment {
  fs::path file;
  uint64_t size_bytes = 0;
  std::chrono::system_clock::time_point last_access_time;
};

// Returns the segments of every cache under `cache_directory`, least recently used first. Other files are not listed,
// so prune_cache() never removes them.
std::vector<CacheSegment> list_cache_segments(const fs::path& cache_directory);

// Returns CXRSEV_CACHE_LIMIT_GB in bytes, or the default. Throws an InputError if the variable is not a number.
uint64_t get_cache_limit_bytes();

// Removes the least recently used segments until the rest fit in `limit_bytes`, except those used at or after
// `keep_since`. Returns the number of bytes removed. A process that has a removed segment open can still read it.
uint64_t prune_cache(const fs::path& cache_directory, uint64_t limit_bytes,
                     std::chrono::system_clock::time_point keep_since = std::chrono::system_clock::time_point::max());

}  // namespace cxrsev
