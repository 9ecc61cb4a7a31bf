#include "cxrsev/core/io/directory_lock.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include <unistd.h>

#include "cxrsev/core/error.hpp"

namespace cxrsev {

DirectoryLock::DirectoryLock(fs::path directory) : directory_(std::move(directory)) {
  for (fs::path ancestor = resolve_path(directory_); !fs::exists(ancestor); ancestor = ancestor.parent_path()) {
    created_directories_.push_back(ancestor);
  }
  std::error_code error;
  fs::create_directories(directory_, error);
  // The previous owner unlinks the lock file on release. A lock on an unlinked file excludes no process, so retry.
  while (!descriptor_.is_linked()) {
    descriptor_ = FileDescriptor(open(get_lock_file(directory_).c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
    if (descriptor_.get() < 0) {
      throw InputError("cannot write in {}: {}", directory_.string(),
                       error ? error.message() : std::generic_category().message(errno));
    }
    if (flock(descriptor_.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
      throw InputError("another process is writing {}; wait for it, or choose another --out", directory_.string());
    }
  }
  remove_orphaned_temporary_files(directory_);
}

DirectoryLock::~DirectoryLock() {
  unlink(get_lock_file(directory_).c_str());
  // rmdir() fails on a directory that is not empty, which preserves the outputs.
  for (const fs::path& directory : created_directories_) rmdir(directory.c_str());
}

}  // namespace cxrsev
