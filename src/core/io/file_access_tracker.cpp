#include "cxrsev/core/io/file_access_tracker.hpp"

#include <mutex>

namespace cxrsev {
namespace {

std::mutex file_access_tracker_mutex;
FileAccessTracker* active_file_access_tracker = nullptr;

}  // namespace

FileAccessTracker::FileAccessTracker() {
  const std::scoped_lock lock(file_access_tracker_mutex);
  active_file_access_tracker = this;
}

FileAccessTracker::~FileAccessTracker() {
  const std::scoped_lock lock(file_access_tracker_mutex);
  active_file_access_tracker = nullptr;
}

void FileAccessTracker::record_access(const std::filesystem::path& path) {
  const std::scoped_lock lock(file_access_tracker_mutex);
  if (active_file_access_tracker != nullptr && !path.empty())
    active_file_access_tracker->paths_.insert(std::filesystem::absolute(path).string());
}

}  // namespace cxrsev
