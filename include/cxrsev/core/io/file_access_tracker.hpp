// Records the files and directories that a command accesses, so that a study can infer the inputs of each step.
#pragma once

#include <filesystem>
#include <set>
#include <string>

namespace cxrsev {

// At most one tracker may exist at a time. The functions in files.hpp report to it from any thread.
class FileAccessTracker {
 public:
  FileAccessTracker();
  ~FileAccessTracker();
  FileAccessTracker(const FileAccessTracker&) = delete;
  FileAccessTracker& operator=(const FileAccessTracker&) = delete;

  static void record_access(const std::filesystem::path& path);
  const std::set<std::string>& paths() const { return paths_; }

 private:
  std::set<std::string> paths_;
};

}  // namespace cxrsev
