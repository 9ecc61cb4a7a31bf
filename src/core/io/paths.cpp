// Implements the directory listing and path resolution functions of files.hpp.
#include <algorithm>

#include "cxrsev/core/error.hpp"
#include "cxrsev/core/io/file_access_tracker.hpp"
#include "cxrsev/core/io/files.hpp"
#include "cxrsev/core/text.hpp"

namespace cxrsev {

bool file_exists(const fs::path& path) {
  FileAccessTracker::record_access(path);
  std::error_code ignored_error;
  return fs::is_regular_file(path, ignored_error);
}

Paths list_files(const fs::path& directory) {
  if (!fs::is_directory(directory)) throw InputError("{} is not a directory", directory.string());
  FileAccessTracker::record_access(directory);
  Paths files;
  fs::recursive_directory_iterator entry(directory, fs::directory_options::follow_directory_symlink);
  for (; entry != fs::end(entry); ++entry) {
    const std::string name = entry->path().filename().string();
    if (name.starts_with('.') || name == "__MACOSX" || name == "Thumbs.db" || name == "desktop.ini") {
      entry.disable_recursion_pending();
    } else if (entry->is_directory()) {
      FileAccessTracker::record_access(entry->path());
    } else {
      files.push_back(entry->path());
    }
  }
  std::ranges::sort(files);
  return files;
}

fs::path resolve_path(const fs::path& path) {
  const fs::path resolved_path = fs::weakly_canonical(fs::absolute(path.empty() ? "." : path));
  return resolved_path.has_filename() ? resolved_path : resolved_path.parent_path();
}

fs::path resolve_parent_directory(const fs::path& file) { return resolve_path(file.parent_path()); }

fs::path get_xdg_directory(const char* variable, const char* home_subdirectory) {
  if (const auto directory = get_environment_variable(variable)) return *directory;
  if (const auto home = get_environment_variable("HOME")) return fs::path(*home) / home_subdirectory;
  throw InputError("cannot locate the user directory: set HOME or {}", variable);
}

}  // namespace cxrsev
