#include "cxrsev/core/io/files.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <random>
#include <utility>

#include "cxrsev/core/error.hpp"
#include "cxrsev/core/io/file_access_tracker.hpp"
#include "cxrsev/core/io/output_guard.hpp"

namespace cxrsev {
namespace {

constexpr std::string_view temporary_file_suffix = ".cxrsev-part";

std::string get_errno_message() { return std::generic_category().message(errno); }

[[noreturn]] void throw_write_error(const fs::path& path, int error_number) {
  const std::string message =
      fmt::format("cannot write {}: {}", path.string(), std::generic_category().message(error_number));
  if (error_number == ENOSPC || error_number == EDQUOT || error_number == EFBIG || error_number == EIO)
    throw Failure("{}", message);
  throw InputError("{}", message);
}

}  // namespace

FileDescriptor::FileDescriptor(FileDescriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}

FileDescriptor& FileDescriptor::operator=(FileDescriptor&& other) noexcept {
  std::swap(fd_, other.fd_);
  return *this;
}

FileDescriptor::~FileDescriptor() {
  if (fd_ >= 0) close(fd_);
}

bool FileDescriptor::is_linked() const {
  struct stat status = {};
  return fstat(fd_, &status) == 0 && status.st_nlink > 0;
}

InputFile::InputFile(fs::path path) : path_(std::move(path)) {
  FileAccessTracker::record_access(path_);
  // Without O_NONBLOCK, opening a named pipe would block indefinitely.
  descriptor_ = FileDescriptor(open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status = {};
  if (descriptor_.get() < 0 || fstat(descriptor_.get(), &status) != 0) {
    throw InputError("cannot read {}: {}", path_.string(), get_errno_message());
  }
  if (!S_ISREG(status.st_mode)) {
    throw InputError("cannot read {}: it is {}, expected a regular file", path_.string(),
                     S_ISDIR(status.st_mode) ? "a directory" : "a pipe or device");
  }
  size_ = status.st_size;
}

void InputFile::read(uint64_t offset, void* destination, size_t byte_count) const {
  for (size_t total_bytes_read = 0; total_bytes_read < byte_count;) {
    const ssize_t bytes_read = pread(descriptor_.get(), static_cast<char*>(destination) + total_bytes_read,
                                     byte_count - total_bytes_read, static_cast<off_t>(offset + total_bytes_read));
    if (bytes_read < 0) throw Failure("cannot read {}: {}", path_.string(), get_errno_message());
    if (bytes_read == 0) {
      throw InputError("{} is truncated: expected {} bytes at offset {}, got {}", path_.string(), byte_count, offset,
                       total_bytes_read);
    }
    total_bytes_read += bytes_read;
  }
}

std::string InputFile::read(uint64_t offset, size_t byte_count) const {
  std::string bytes(byte_count, '\0');
  read(offset, bytes.data(), byte_count);
  return bytes;
}

AtomicFile::AtomicFile(const fs::path& path)
    : path_(path),
      temporary_path_(resolve_parent_directory(path) /
                      fmt::format(".{:08x}{}", std::random_device()(), temporary_file_suffix)) {
  std::error_code error;
  fs::create_directories(temporary_path_.parent_path(), error);
  if (error) throw_write_error(path_, error.value());
  // The lock keeps remove_orphaned_temporary_files() from unlinking the file. Retry if the file was unlinked between
  // open() and flock().
  while (!descriptor_.is_linked()) {
    descriptor_ = FileDescriptor(open(temporary_path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
    if (descriptor_.get() < 0) throw_write_error(path_, errno);
    flock(descriptor_.get(), LOCK_EX);
  }
}

AtomicFile::~AtomicFile() {
  if (!temporary_path_.empty()) unlink(temporary_path_.c_str());
}

void AtomicFile::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t bytes_written = ::write(descriptor_.get(), bytes.data(), bytes.size());
    if (bytes_written < 0) throw_write_error(path_, errno);
    bytes.remove_prefix(bytes_written);
  }
}

void AtomicFile::commit(bool flush) {
  OutputGuard::check_write(path_);
  commit_as(path_, flush);
  OutputGuard::record_write(path_);
}

void AtomicFile::commit_as(const fs::path& path, bool flush) {
  if ((flush && fsync(descriptor_.get()) != 0) || rename(temporary_path_.c_str(), path.c_str()) != 0)
    throw_write_error(path, errno);
  temporary_path_.clear();
  FileAccessTracker::record_access(path);
}

std::string read_file(const fs::path& path, uint64_t max_bytes) {
  const InputFile file(path);
  if (file.size() > max_bytes) {
    throw InputError("{} is {} MB, over the limit of {} MB for this file type", path.string(), file.size() / megabyte,
                     max_bytes / megabyte);
  }
  return file.read(0, file.size());
}

bool has_contents(const fs::path& path, std::string_view bytes) {
  std::error_code ignored_error;
  return fs::file_size(path, ignored_error) == bytes.size() && read_file(path, bytes.size()) == bytes;
}

void write_file(const fs::path& path, std::string_view bytes, bool flush) {
  if (has_contents(path, bytes)) {
    OutputGuard::record_write(path);
    return;
  }
  AtomicFile file(path);
  file.write(bytes);
  file.commit(flush);
}

void write_internal_file(const fs::path& path, std::string_view bytes) {
  if (has_contents(path, bytes)) return;
  AtomicFile file(path);
  file.write(bytes);
  file.commit_as(path);
}

void remove_orphaned_temporary_files(const fs::path& directory) {
  std::error_code ignored_error;
  for (const auto& entry : fs::directory_iterator(directory, ignored_error)) {
    if (entry.path().extension() != temporary_file_suffix) continue;
    const FileDescriptor file(open(entry.path().c_str(), O_WRONLY | O_CLOEXEC));
    if (flock(file.get(), LOCK_EX | LOCK_NB) == 0) unlink(entry.path().c_str());
  }
}

}  // namespace cxrsev
