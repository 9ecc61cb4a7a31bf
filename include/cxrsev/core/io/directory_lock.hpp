// Gives one process exclusive write access to an output directory. The kernel releases the lock when the process exits.
#pragma once

#include "cxrsev/core/io/files.hpp"

namespace cxrsev {

class DirectoryLock {
 public:
  // Creates `directory` if needed; the destructor removes it again if it is still empty. Throws an InputError if
  // another process holds the lock.
  explicit DirectoryLock(fs::path directory);
  ~DirectoryLock();
  DirectoryLock(const DirectoryLock&) = delete;
  DirectoryLock& operator=(const DirectoryLock&) = delete;

  // Returns the path of the file that exists while the lock is held.
  static fs::path get_lock_file(const fs::path& directory) { return directory / ".lock"; }

 private:
  fs::path directory_;
  Paths created_directories_;  // innermost first
  FileDescriptor descriptor_;
};

}  // namespace cxrsev
