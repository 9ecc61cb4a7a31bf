// Decides which files a command may create, replace and remove.
#pragma once

#include <functional>
#include <list>
#include <mutex>
#include <set>

#include "cxrsev/core/io/directory_lock.hpp"
#include "cxrsev/core/text.hpp"

namespace cxrsev {

enum class OutputPolicy {
  replace_owned,      // replaces the files that `list_owned_files` returns
  replace_all_owned,  // also removes the owned files that the command does not rewrite
  resume,             // the command checks the existing contents against its arguments and resumes
};

// A file or directory that a command writes.
struct OutputSpec {
  fs::path path;            // empty for an optional output that was not requested
  std::string description;  // used in error messages, for example "a manifest"
  bool is_directory = false;
  OutputPolicy policy = OutputPolicy::replace_owned;
  Strings file_names;  // checked before the command starts; other files are checked when written
  // Returns the owned files: those that an earlier invocation of this command wrote. If the function is unset or throws
  // an InputError, no file is owned.
  std::function<Paths(const fs::path& path)> list_owned_files;
};

struct ReplaceOptions {
  bool force = false;
  // Set for a study step that has never run. An existing single-file output then counts as not owned, even if it has
  // the step's output format.
  bool is_first_attempt = false;
  // Optional. Returns why an existing file must not change even with `force`, or an empty string.
  std::function<std::string(const fs::path& file)> find_reason_to_keep;
};

// The application constructs one guard around each command, and calls remove_stale_files() if the command succeeds.
// The constructor checks the outputs and locks the output directories. Until the guard is destroyed, write_file()
// and AtomicFile::commit() report to it from any thread. A write is rejected with an InputError if it would change
//   - a file of a run, ensemble or sweep, unless it is in an output with OutputPolicy::resume;
//   - an input;
//   - a file that the command does not own, unless `force` is set.
// A write outside the outputs is a Failure. Guards nest when a study runs its steps. The static functions use the
// innermost guard, and allow every write if no guard exists.
class OutputGuard {
 public:
  OutputGuard(std::vector<OutputSpec> outputs, const Paths& inputs, ReplaceOptions options = {});
  ~OutputGuard();
  OutputGuard(const OutputGuard&) = delete;
  OutputGuard& operator=(const OutputGuard&) = delete;

  void remove_stale_files();

  // Registers inputs that the command line does not name, such as a manifest's images.
  static void add_inputs(const Strings& files);

  // Throws unless the command may create `file` or change its contents.
  static void check_write(const fs::path& file);
  static bool can_write(const fs::path& file);
  // Keeps `file` from being removed as stale.
  static void record_write(const fs::path& file);

  // Checks all `files` and removes the stale ones in advance. A command whose output includes an index of its files
  // calls this before it replaces the previous index.
  static void reserve_files(const Paths& files);

  // Protects an owned file from replacement: throws an InputError with `reason` unless `force` is set.
  static void require_force(const fs::path& file, const std::string& reason);

  // Throws if `output`, whose policy is `resume`, would overwrite files that the command does not own.
  static void check_resumable(const OutputSpec& output);

 private:
  using FileIdentity = std::pair<uint64_t, uint64_t>;  // device and inode

  void add_output(OutputSpec output);
  void add_input(const fs::path& file);
  bool is_input(const fs::path& file) const;
  const OutputSpec* find_output(const fs::path& normalized_file) const;
  // Returns why `file` must not be written, or an empty string.
  std::string find_conflict(const fs::path& file) const;

  OutputGuard* outer_guard_;
  ReplaceOptions options_;
  std::vector<OutputSpec> outputs_;  // with normalized paths
  std::list<DirectoryLock> locks_;
  bool has_replaceable_files_ = false;
  std::set<FileIdentity> inputs_;
  std::set<fs::path> owned_files_;
  std::set<fs::path> stale_files_;
  mutable std::mutex mutex_;
};

}  // namespace cxrsev
