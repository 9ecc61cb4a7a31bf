#include "cxrsev/formats/artifacts/cache_directory.hpp"

#include <sys/stat.h>

#include <algorithm>

#include "cxrsev/core/error.hpp"
#include "cxrsev/core/text.hpp"
#include "cxrsev/formats/artifacts/image_cache.hpp"

namespace cxrsev {

std::vector<CacheSegment> list_cache_segments(const fs::path& cache_directory) {
  std::vector<CacheSegment> segments;
  std::error_code error;  // the directory may be absent, and another process may be pruning it
  fs::recursive_directory_iterator entry(cache_directory, fs::directory_options::skip_permission_denied, error);
  for (; entry != fs::end(entry); entry.increment(error)) {
    struct stat status = {};
    if (!ImageCache::is_segment_name(entry->path()) || stat(entry->path().c_str(), &status) != 0) continue;
    const auto access_time =
        std::chrono::seconds(status.st_atim.tv_sec) + std::chrono::nanoseconds(status.st_atim.tv_nsec);
    segments.push_back({.file = entry->path(),
                        .size_bytes = static_cast<uint64_t>(status.st_size),
                        .last_access_time = std::chrono::system_clock::time_point(access_time)});
  }
  std::ranges::sort(segments, {}, &CacheSegment::last_access_time);
  return segments;
}

uint64_t get_cache_limit_bytes() {
  constexpr double max_limit_gigabytes = 1e9;
  const std::string text = get_environment_variable("CXRSEV_CACHE_LIMIT_GB").value_or("20");
  const double gigabytes = parse_number(text).value_or(-1);
  if (gigabytes < 0) throw InputError("CXRSEV_CACHE_LIMIT_GB is '{}', expected a number of gigabytes", text);
  return static_cast<uint64_t>(std::min(gigabytes, max_limit_gigabytes) * 1000 * megabyte);
}

uint64_t prune_cache(const fs::path& cache_directory, uint64_t limit_bytes,
                     std::chrono::system_clock::time_point keep_since) {
  const std::vector<CacheSegment> segments = list_cache_segments(cache_directory);
  uint64_t total_bytes = 0;
  for (const CacheSegment& segment : segments) total_bytes += segment.size_bytes;
  uint64_t removed_bytes = 0;
  for (const auto& [file, size_bytes, last_access_time] : segments) {
    if (total_bytes - removed_bytes <= limit_bytes || last_access_time >= keep_since) break;
    std::error_code ignored_error;
    if (fs::remove(file, ignored_error)) removed_bytes += size_bytes;
    remove_orphaned_temporary_files(file.parent_path());
  }
  return removed_bytes;
}

}  // namespace cxrsev
