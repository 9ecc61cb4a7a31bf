// Checks and writes the output image files of a command.
#pragma once

#include <functional>

#include "cxrsev/core/io/files.hpp"

namespace cxrsev {

// Replaces path separators, control characters and a leading dot with underscores.
std::string sanitize_file_name(std::string text);

// Throws if two images would be written to one file.
void check_distinct_output_files(const Paths& output_files);

// Throws unless every file can be written. If the OutputGuard protects `output_files[i]`, its contents must already
// equal `encode(i)`.
void check_image_output_files(const Paths& output_files, const std::function<std::string(size_t)>& encode);

// Flushes the file system of `directory` when it is destroyed. Flushing each small file individually would dominate the
// write time.
class DeferredFlush {
 public:
  explicit DeferredFlush(fs::path directory) : directory_(std::move(directory)) {}
  ~DeferredFlush();
  DeferredFlush(const DeferredFlush&) = delete;
  DeferredFlush& operator=(const DeferredFlush&) = delete;

 private:
  fs::path directory_;
};

// Calls check_image_output_files(), then writes `encode(i)` to each file in parallel.
void write_images(const Paths& output_files, const std::function<std::string(size_t)>& encode);

// Throws if `output_directory` is inside a directory of `image_paths`, where later commands would read its files as
// input radiographs.
void check_output_outside_inputs(const fs::path& output_directory, const Paths& image_paths);

}  // namespace cxrsev
