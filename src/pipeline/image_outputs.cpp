#include "cxrsev/pipeline/image_outputs.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <set>

#include "cxrsev/core/error.hpp"
#include "cxrsev/core/io/file_access_tracker.hpp"
#include "cxrsev/core/io/output_guard.hpp"
#include "cxrsev/core/parallel.hpp"
#include "cxrsev/core/progress.hpp"

namespace cxrsev {

std::string sanitize_file_name(std::string text) {
  std::ranges::replace_if(text, [](unsigned char c) { return c == '/' || c == '\\' || c < ' '; }, '_');
  if (text.starts_with('.')) text.front() = '_';
  return text;
}

void check_distinct_output_files(const Paths& output_files) {
  std::set<fs::path> distinct_files;
  for (const fs::path& output_file : output_files) {
    if (!distinct_files.insert(output_file).second)
      throw InputError("two images would both be written to {}", output_file.string());
  }
}

void check_image_output_files(const Paths& output_files, const std::function<std::string(size_t)>& encode) {
  check_distinct_output_files(output_files);
  parallel_for(output_files.size(), [&](size_t i) {
    if (OutputGuard::can_write(output_files[i]) || has_contents(output_files[i], encode(i))) return;
    OutputGuard::check_write(output_files[i]);
  });
}

DeferredFlush::~DeferredFlush() { syncfs(FileDescriptor(open(directory_.c_str(), O_RDONLY | O_CLOEXEC)).get()); }

void write_images(const Paths& output_files, const std::function<std::string(size_t)>& encode) {
  check_image_output_files(output_files, encode);
  ProgressBar progress("writing images", output_files.size());
  const DeferredFlush flush(output_files.empty() ? fs::path() : resolve_parent_directory(output_files.front()));
  parallel_for(output_files.size(), [&](size_t i) {
    // A protected file already has the expected contents.
    if (OutputGuard::can_write(output_files[i])) write_file(output_files[i], encode(i), /*flush=*/false);
    FileAccessTracker::record_access(output_files[i]);
    progress.advance();
  });
}

void check_output_outside_inputs(const fs::path& output_directory, const Paths& image_paths) {
  for (const fs::path& path : image_paths) {
    if (!fs::is_directory(path) ||
        *resolve_path(output_directory).lexically_relative(resolve_path(path)).begin() == "..")
      continue;
    throw InputError(
        "--out is inside the input directory {}, so the images in {} would later be read as input radiographs",
        path.string(), output_directory.string());
  }
}

}  // namespace cxrsev
