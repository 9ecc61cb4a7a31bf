#include "cxrsev/experiments/sweep/sweep.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "cxrsev/core/error.hpp"
#include "cxrsev/core/io/directory_lock.hpp"
#include "cxrsev/core/io/file_access_tracker.hpp"
#include "cxrsev/experiments/weights.hpp"
#include "sweep_scheduler.hpp"

namespace cxrsev {
namespace {

// Hard-links the files of `best_trial` into best/, which is then a self-contained run that takes no extra disk space.
void publish_best_trial(const SweepDirectory& directory, const RunDirectory& best_trial) {
  const RunDirectory destination{directory.get_best_directory()};
  if (!fs::exists(best_trial.weights_file())) {
    // The user removed the trials' weights, so best/ may hold the only copy.
    if (destination.is_finished() && read_json(destination.config_file()) == read_json(best_trial.config_file()))
      return;
    throw InputError("the best trial, {}, has no weights; remove that directory to train it again",
                     best_trial.path.string());
  }
  const RunDirectory staging{directory.path / ".best"};
  fs::remove_all(staging.path);
  best_trial.link_files_into(staging);

  // Files are moved individually, because users keep their own files in best/. The summary is moved last.
  fs::create_directory(destination.path);
  for (const fs::path& file : destination.list_files()) fs::remove(file);
  for (const fs::path& file : destination.list_files()) {
    if (fs::exists(staging.path / file.filename())) fs::rename(staging.path / file.filename(), file);
    FileAccessTracker::record_access(file);
  }
  fs::remove(staging.path);
}

// Throws if any trial failed, because it might have been the best trial. A diverged trial cannot be the best, so it is
// not an error.
void require_no_failed_trial(const std::vector<Trial>& trials) {
  const auto failed_trial = std::ranges::find(trials, TrialStatus::failed, &Trial::status);
  if (failed_trial == trials.end()) return;
  throw Failure("{} of {} trials failed, so no best trial is selected; rerun the command to retry them. Trial {}: {}",
                std::ranges::count(trials, TrialStatus::failed, &Trial::status), trials.size(), failed_trial->number,
                failed_trial->error);
}

}  // namespace

Sweep run_sweep(const SweepOptions& options, const Runtime& runtime) {
  const Config config = load_config(options.config_file, options.overrides);
  Sweep sweep = plan_sweep(config);
  if (options.output_directory.empty()) throw InputError("--out is required, except with --dry-run");
  check_device(runtime.device);

  resolve_weights(
      list_required_weights({options.config_file, options.overrides, options.output_directory, /*is_sweep=*/true}));

  const SweepDirectory directory{options.output_directory};
  if (file_exists(directory.get_config_file())) require_same_config(directory.get_config_file(), config);
  SweepScheduler scheduler(
      sweep, directory, config.sweep.keep_weights, runtime,
      initialize_trial_slots(runtime, options.jobs_per_device, DirectoryLock::get_lock_file(directory.path)));
  scheduler.check_training_data();
  const bool is_new_sweep = !file_exists(directory.get_config_file());
  write_json(directory.get_config_file(), config_to_json(config, directory.path));

  scheduler.run();
  if (!sweep.best_trial_index) {
    if (is_new_sweep && !scheduler.has_started_trial()) fs::remove(directory.get_config_file());
    std::rethrow_exception(scheduler.first_error());
  }
  require_no_failed_trial(sweep.trials);
  publish_best_trial(directory, directory.get_trial_directory(sweep.trials[*sweep.best_trial_index].number));
  return sweep;
}

}  // namespace cxrsev
