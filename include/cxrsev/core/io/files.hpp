// Provides file reads, atomic file writes, directory listings and path resolution.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace cxrsev {

namespace fs = std::filesystem;
using Paths = std::vector<fs::path>;

constexpr uint64_t megabyte = 1'000'000;

class FileDescriptor {
 public:
  explicit FileDescriptor(int fd = -1) : fd_(fd) {}
  FileDescriptor(FileDescriptor&& other) noexcept;
  FileDescriptor& operator=(FileDescriptor&& other) noexcept;
  ~FileDescriptor();
  int get() const { return fd_; }
  // Returns true if the descriptor is open and its file has not been unlinked.
  bool is_linked() const;

 private:
  int fd_;
};

class InputFile {
 public:
  explicit InputFile(fs::path path);
  const fs::path& path() const { return path_; }
  uint64_t size() const { return size_; }
  // Reads exactly `byte_count` bytes, or throws an InputError if the file is truncated. This method is thread-safe.
  void read(uint64_t offset, void* destination, size_t byte_count) const;
  std::string read(uint64_t offset, size_t byte_count) const;

 private:
  fs::path path_;
  FileDescriptor descriptor_;
  uint64_t size_ = 0;
};

// Writes to a hidden temporary file, which commit() or commit_as() renames to the destination. Call write() any number
// of times, then commit once. Without a commit, the destructor removes the temporary file. `flush` calls fsync().
class AtomicFile {
 public:
  explicit AtomicFile(const fs::path& path);
  ~AtomicFile();
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;

  void write(std::string_view bytes);
  // Commits an output of the command. Throws if the OutputGuard rejects the write.
  void commit(bool flush = true);
  // Commits an internal file, such as a cache entry, without an OutputGuard check. `path` must be in the directory of
  // the path that was passed to the constructor.
  void commit_as(const fs::path& path, bool flush = true);

 private:
  fs::path path_;
  fs::path temporary_path_;
  FileDescriptor descriptor_;
};

std::string read_file(const fs::path& path, uint64_t max_bytes);
bool has_contents(const fs::path& path, std::string_view bytes);
// Writes atomically, subject to the OutputGuard. If the file already contains `bytes`, its modification time is
// preserved, so study steps that depend on it stay up to date.
void write_file(const fs::path& path, std::string_view bytes, bool flush = true);
// Works like write_file() for an internal file, such as a cache entry, without an OutputGuard check.
void write_internal_file(const fs::path& path, std::string_view bytes);
// Removes the AtomicFile temporary files that terminated processes left in `directory`.
void remove_orphaned_temporary_files(const fs::path& directory);

bool file_exists(const fs::path& path);
// Returns all files under `directory`, recursively and sorted, except hidden files and OS metadata such as __MACOSX.
Paths list_files(const fs::path& directory);

// Returns an absolute path in which the symbolic links of the existing prefix are resolved.
fs::path resolve_path(const fs::path& path);
fs::path resolve_parent_directory(const fs::path& file);

// Returns the value of the environment variable `variable` or, if it is unset, $HOME/`home_subdirectory`.
fs::path get_xdg_directory(const char* variable, const char* home_subdirectory);
inline fs::path get_user_cache_directory() { return get_xdg_directory("XDG_CACHE_HOME", ".cache"); }

}  // namespace cxrsev
