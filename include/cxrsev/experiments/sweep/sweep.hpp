// Plans, runs and ranks the trials of a sweep: a grid search with optional successive halving.
#pragma once

#include "cxrsev/experiments/train.hpp"

namespace cxrsev {

struct SweepOptions {
  fs::path config_file;
  Strings overrides;
  fs::path output_directory;
  int jobs_per_device = 1;  // concurrent trials
};

enum class TrialStatus { planned, paused, pruned, finished, failed, diverged };

struct Trial {
  int number = 0;  // counted from 1
  Config config;
  Strings swept_values;  // as JSON text, in the order of Sweep::swept_keys

  TrialStatus status = TrialStatus::planned;
  std::optional<TrainResult> result;  // unset before the first round, and if the trial failed or diverged
  std::string error;

  // Returns true if running the sweep again would not train this trial further.
  bool is_terminal() const {
    return status == TrialStatus::pruned || status == TrialStatus::finished || status == TrialStatus::diverged;
  }
};

// One rung of successive halving. A plain grid search has a single round.
struct SweepRound {
  size_t trial_count = 0;
  std::optional<int> pause_after_epoch;  // unset in the last round
};

struct Sweep {
  Strings swept_keys;
  std::vector<Trial> trials;
  std::vector<SweepRound> rounds;
  std::optional<size_t> best_trial_index;  // an index into `trials`
};

// Expands `config.sweep.grid` into trials, with the last key varying fastest.
Sweep plan_sweep(const Config& config);
// Returns the index of the best trial with `status`. Trials are ordered by the best value of the selection metric, then
// its final value, then fewer FLOPs, then the lower trial number.
std::optional<size_t> select_best_trial(const std::vector<Trial>& trials, TrialStatus status = TrialStatus::finished);
// Prunes all paused trials except the best `promoted_count`, ranked on their first `epoch_count` epochs. Later epochs
// are ignored, so the result does not depend on where the sweep was interrupted.
void prune_trials(std::vector<Trial>& trials, int epoch_count, size_t promoted_count);
// Returns the contents of trials.csv.
Table build_trials_table(const Sweep& sweep);

// Keeps finished trials, resumes unfinished ones, and retries failed ones unless they diverged. If any trial fails, it
// throws after the other trials have run.
Sweep run_sweep(const SweepOptions& options, const Runtime& runtime);

}  // namespace cxrsev
