#include "cxrsev/commands/cache.hpp"

#include "cxrsev/core/error.hpp"
#include "cxrsev/core/log.hpp"
#include "cxrsev/formats/artifacts/cache_directory.hpp"
#include "cxrsev/formats/artifacts/image_cache.hpp"

namespace cxrsev {
namespace {

// File timestamps come from a coarser clock than system_clock, and lag it by up to one timer tick (10 ms).
const auto process_start_time = std::chrono::system_clock::now() - std::chrono::milliseconds(10);

}  // namespace

CacheResult run_cache(bool should_clear, const Runtime& runtime) {
  CacheResult usage{.directory = runtime.get_cache_directory(), .limit_bytes = get_cache_limit_bytes()};
  if (should_clear) usage.removed_bytes = prune_cache(usage.directory, 0);
  for (const CacheSegment& segment : list_cache_segments(usage.directory)) {
    if (should_clear) throw Failure("cannot remove {}", segment.file.string());
    usage.bytes_by_subdirectory[segment.file.parent_path().lexically_relative(usage.directory)] += segment.size_bytes;
    usage.total_bytes += segment.size_bytes;
  }
  return usage;
}

void enforce_cache_limit(const Runtime& runtime) {
  if (!ImageCache::test_and_clear_growth_flag()) return;
  const uint64_t removed_bytes =
      prune_cache(runtime.get_cache_directory(), get_cache_limit_bytes(), process_start_time);
  if (removed_bytes > 0)
    log_info("the cache was over its limit, so {} MB of its oldest entries were removed", removed_bytes / megabyte);
}

}  // namespace cxrsev
