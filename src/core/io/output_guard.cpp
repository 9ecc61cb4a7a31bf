#include "cxrsev/core/io/output_guard.hpp"

#include <sys/stat.h>

#include <algorithm>

#include "cxrsev/core/error.hpp"
#include "cxrsev/core/io/artifact_layouts.hpp"
#include "cxrsev/core/log.hpp"

namespace cxrsev {
namespace {

// This pointer changes only between commands, while no worker thread runs.
OutputGuard* active_output_guard = nullptr;

// Resolves symbolic links in the parent directories only, since rename() replaces a link and not its target.
fs::path normalize_file_path(const fs::path& file) { return resolve_parent_directory(file) / file.filename(); }

Paths list_owned_output_files(const OutputSpec& output) {
  if (!output.list_owned_files || !fs::exists(output.path)) return {};
  try {
    return output.list_owned_files(output.path);
  } catch (const InputError&) {
    return {};
  }
}

std::string format_artifact_conflict(const fs::path& file, const ArtifactLayout& layout) {
  return fmt::format("the output {} belongs to the {} in that directory; choose another --out", file.string(),
                     layout.name);
}

void check_output_path_type(const OutputSpec& output) {
  std::error_code ignored_error;
  const fs::file_status status = fs::status(output.path, ignored_error);
  if (output.is_directory && fs::exists(status) && !fs::is_directory(status))
    throw InputError("the output '{}' must name a directory", output.path.string());
  if (!output.is_directory && (!output.path.has_filename() || (fs::exists(status) && !fs::is_regular_file(status))))
    throw InputError("the output '{}' must name a file, not a directory or device", output.path.string());
}

}  // namespace

OutputGuard::OutputGuard(std::vector<OutputSpec> outputs, const Paths& inputs, ReplaceOptions options)
    : outer_guard_(active_output_guard), options_(std::move(options)) {
  for (const fs::path& input : inputs) add_input(input);
  for (OutputSpec& output : outputs) {
    if (!output.path.empty()) add_output(std::move(output));
  }
  active_output_guard = this;
}

OutputGuard::~OutputGuard() { active_output_guard = outer_guard_; }

void OutputGuard::add_output(OutputSpec output) {
  check_output_path_type(output);
  const fs::path path = output.path;
  const fs::path normalized_path = output.is_directory ? resolve_path(path) : normalize_file_path(path);
  const bool is_resumed = output.policy == OutputPolicy::resume;
  has_replaceable_files_ = has_replaceable_files_ || (!is_resumed && fs::exists(path));
  const bool is_locked_by_outer_guard =
      outer_guard_ != nullptr && std::ranges::count(outer_guard_->outputs_, normalized_path, &OutputSpec::path) > 0;
  if (output.is_directory && !is_locked_by_outer_guard) locks_.emplace_back(path);

  if (is_resumed) check_resumable(output);
  for (const fs::path& file : is_resumed ? Paths() : list_owned_output_files(output)) {
    if (find_owning_layout(file) != nullptr) continue;
    owned_files_.insert(normalize_file_path(file));
    if (output.policy == OutputPolicy::replace_all_owned) stale_files_.insert(normalize_file_path(file));
  }

  Paths files = output.is_directory ? Paths() : Paths{path};
  for (const std::string& name : output.file_names) files.push_back(path / name);
  output.path = normalized_path;
  outputs_.push_back(std::move(output));
  for (const fs::path& file : files) {
    if (const std::string conflict = find_conflict(file); !conflict.empty()) throw InputError("{}", conflict);
  }
}

void OutputGuard::add_input(const fs::path& file) {
  if (struct stat status = {}; stat(file.c_str(), &status) == 0) inputs_.emplace(status.st_dev, status.st_ino);
}

bool OutputGuard::is_input(const fs::path& file) const {
  struct stat status = {};
  return stat(file.c_str(), &status) == 0 && inputs_.contains({status.st_dev, status.st_ino});
}

const OutputSpec* OutputGuard::find_output(const fs::path& normalized_file) const {
  if (const auto output = std::ranges::find(outputs_, normalized_file, &OutputSpec::path); output != outputs_.end())
    return &*output;
  const auto directory = std::ranges::find_if(outputs_, [&](const OutputSpec& output) {
    return output.is_directory && *normalized_file.lexically_relative(output.path).begin() != "..";
  });
  return directory == outputs_.end() ? nullptr : &*directory;
}

std::string OutputGuard::find_conflict(const fs::path& file) const {
  const fs::path normalized_file = normalize_file_path(file);
  const OutputSpec* output = find_output(normalized_file);
  // A subdirectory of an output may be a symbolic link to another file system.
  for (fs::path parent = fs::absolute(file).parent_path(); output == nullptr && parent.has_relative_path();
       parent = parent.parent_path())
    output = find_output(resolve_path(parent));
  if (output == nullptr) throw Failure("cannot write {}: it is not a declared output of the command", file.string());
  if (output->policy == OutputPolicy::resume) return "";
  if (const ArtifactLayout* layout = find_owning_layout(file)) return format_artifact_conflict(file, *layout);
  if (!fs::exists(file)) return "";

  const std::scoped_lock lock(mutex_);
  if (is_input(file)) return fmt::format("the output {} is also an input; choose another name", file.string());
  if (owned_files_.contains(normalized_file) || options_.force) return "";
  return fmt::format("{} exists, and is not {}; choose another output path, or replace it with --force", file.string(),
                     output->description);
}

void OutputGuard::remove_stale_files() {
  size_t removed_count = 0;
  for (const fs::path& file : std::exchange(stale_files_, {})) {
    if (is_input(file) || !fs::remove(file)) continue;
    ++removed_count;
    // Remove the parent directories that are now empty. fs::remove() fails on a non-empty directory.
    std::error_code ignored_error;
    for (fs::path parent = file.parent_path(); find_output(parent) != nullptr; parent = parent.parent_path())
      fs::remove(parent, ignored_error);
  }
  if (removed_count > 0) log_info("removed {} stale files that this command wrote earlier", removed_count);
}

void OutputGuard::add_inputs(const Strings& files) {
  // If no existing file can be replaced, skip the stat() call for each image.
  if (active_output_guard == nullptr || !active_output_guard->has_replaceable_files_) return;
  const std::scoped_lock lock(active_output_guard->mutex_);
  for (const std::string& file : files) active_output_guard->add_input(file);
}

void OutputGuard::check_write(const fs::path& file) {
  if (active_output_guard == nullptr) return;
  if (const std::string conflict = active_output_guard->find_conflict(file); !conflict.empty())
    throw InputError("{}", conflict);

  const ReplaceOptions& options = active_output_guard->options_;
  if (!fs::exists(file)) return;
  const fs::path normalized_file = normalize_file_path(file);
  if (const std::string reason = options.find_reason_to_keep ? options.find_reason_to_keep(normalized_file) : "";
      !reason.empty())
    throw InputError("{} would change, but {}", file.string(), reason);
  if (options.is_first_attempt &&
      std::ranges::count(active_output_guard->outputs_, normalized_file, &OutputSpec::path) > 0)
    require_force(file, "this study did not write it");
}

bool OutputGuard::can_write(const fs::path& file) {
  return active_output_guard == nullptr || active_output_guard->find_conflict(file).empty();
}

void OutputGuard::record_write(const fs::path& file) {
  if (active_output_guard == nullptr) return;
  const fs::path normalized_file = normalize_file_path(file);
  const std::scoped_lock lock(active_output_guard->mutex_);
  active_output_guard->stale_files_.erase(normalized_file);
  active_output_guard->owned_files_.insert(normalized_file);
}

void OutputGuard::reserve_files(const Paths& files) {
  if (active_output_guard == nullptr) return;
  for (const fs::path& file : files) check_write(file);
  for (const fs::path& file : files) record_write(file);
  active_output_guard->remove_stale_files();
}

void OutputGuard::require_force(const fs::path& file, const std::string& reason) {
  if (active_output_guard == nullptr || active_output_guard->options_.force) return;
  throw InputError("{} exists, and {}; choose another output path, or replace it with --force", file.string(), reason);
}

void OutputGuard::check_resumable(const OutputSpec& output) {
  if (!list_owned_output_files(output).empty()) return;
  for (const std::string& name : output.file_names) {
    const fs::path file = output.path / name;
    if (const ArtifactLayout* layout = find_owning_layout(file))
      throw InputError("{}", format_artifact_conflict(file, *layout));
    if (fs::exists(file)) {
      throw InputError("{} is not {}, and the command would overwrite its {}; choose another --out",
                       output.path.string(), output.description, name);
    }
  }
}

}  // namespace cxrsev
