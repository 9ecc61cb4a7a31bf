// Assigns a sweep's trials to slots, and implements successive halving.
#pragma once

#include <exception>
#include <mutex>

#include "cxrsev/core/progress.hpp"
#include "cxrsev/experiments/sweep/sweep.hpp"
#include "cxrsev/experiments/sweep/trial_executor.hpp"
#include "cxrsev/experiments/sweep/trial_sorter.hpp"
#include "cxrsev/formats/artifacts/sweep_directory.hpp"

namespace cxrsev {

// Runs the rounds of a sweep, and updates the trials' statuses and the best trial in `sweep`.
//
// Call check_training_data() before anything is written, and then run() once. Each slot has one thread, which takes the
// next pending trial: in grid order if there is one slot, else the longest. While a round runs, the scheduler prunes
// trials, removes checkpoints that are no longer needed and rewrites trials.csv. A trial's exception is recorded in the
// trial and does not stop the sweep.
class SweepScheduler {
 public:
  SweepScheduler(Sweep& sweep, SweepDirectory directory, KeepWeights keep_weights, const Runtime& runtime,
                 std::vector<TrialSlot> slots)
      : sweep_(sweep),
        directory_(std::move(directory)),
        keep_weights_(keep_weights),
        executor_(runtime),
        trial_slots_(std::move(slots)) {}

  // Throws if the data is invalid or has changed, which would fail every trial. Does nothing if the grid varies the
  // data.
  void check_training_data();
  void run();

  bool has_started_trial() const { return has_started_trial_; }
  std::exception_ptr first_error() const { return first_error_; }

 private:
  void run_round(size_t round_index);
  // Runs each of `trials` in the first free slot. Returns the slot that each trial used.
  std::vector<TrialSlot> schedule_trials(size_t round_index, std::vector<Trial>& trials,
                                         const std::vector<TrialSlot>& slots);
  // Stores the result or the error in `trial`. Returns the exception, or null on success.
  std::exception_ptr run_trial(Trial& trial, std::optional<int> pause_after_epochs, const TrialSlot& slot);
  // If every promoted trial diverged, reschedules the best pruned trial and returns true. Trials that failed for other
  // reasons are retried by the next invocation instead.
  bool promote_best_pruned_trial();

  // Requires `mutex_` to be locked.
  void record_trial_result(const Trial& trial, size_t round_index);
  void update_trial_ranking(size_t round_index);
  void remove_unneeded_checkpoints() const;
  void write_trials_table() const;

  Sweep& sweep_;
  SweepDirectory directory_;
  KeepWeights keep_weights_;
  TrialExecutor executor_;
  TrialSorter sorter_;
  std::vector<TrialSlot> trial_slots_;

  std::mutex mutex_;  // guards the trials of `sweep_` and the members below while trials run
  std::exception_ptr first_error_;
  bool has_started_trial_ = false;
  double last_ranking_duration_seconds_ = 0;
  Stopwatch time_since_ranking_;
};

}  // namespace cxrsev
