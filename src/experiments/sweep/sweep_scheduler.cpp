#include "sweep_scheduler.hpp"

#include <algorithm>
#include <set>

#include "cxrsev/core/error.hpp"
#include "cxrsev/core/log.hpp"
#include "cxrsev/core/parallel.hpp"
#include "cxrsev/formats/tables/csv.hpp"

namespace cxrsev {

void SweepScheduler::check_training_data() {
  const Trial& first_trial = sweep_.trials.front();
  if (TrainingDataRequest(first_trial.config) != TrainingDataRequest(sweep_.trials.back().config)) return;
  const TrainingDataRequest request(first_trial.config, directory_.get_trial_directory(first_trial.number));
  const auto data = executor_.data_cache().get_or_prepare(request);
  for (const Trial& trial : sweep_.trials) {
    const RunDirectory run_directory = directory_.get_trial_directory(trial.number);
    if (TrainingDataRequest(trial.config, run_directory) == request) require_same_data(run_directory, *data);
  }
}

void SweepScheduler::run() {
  for (size_t round_index = 0; round_index < sweep_.rounds.size(); ++round_index) run_round(round_index);
  while (promote_best_pruned_trial()) run_round(sweep_.rounds.size() - 1);
  write_trials_table();
}

void SweepScheduler::run_round(size_t round_index) {
  std::vector<Trial> trials;
  for (Trial& trial : sweep_.trials) {
    if (trial.status != TrialStatus::planned && trial.status != TrialStatus::paused) continue;
    trial.status = TrialStatus::planned;  // excludes the trial from the ranking until it completes this round
    trials.push_back(trial);
  }

  if (sweep_.rounds.size() > 1)
    log_info("round {} of {}: {} trials", round_index + 1, sweep_.rounds.size(), trials.size());
  if (trial_slots_.size() > 1)
    sorter_.sort_longest_first(trials, directory_, sweep_.rounds[round_index].pause_after_epoch);
  const std::vector<TrialSlot> assigned_slots = schedule_trials(round_index, trials, trial_slots_);

  // A faulty or out-of-memory device fails all of its trials. These trials are retried once on devices that completed a
  // trial.
  const auto is_healthy = [&](const TrialSlot& slot) {
    for (size_t i = 0; i < assigned_slots.size(); ++i) {
      if (assigned_slots[i].rank == slot.rank && assigned_slots[i].device == slot.device &&
          trials[i].status != TrialStatus::failed)
        return true;
    }
    return false;
  };
  std::vector<TrialSlot> healthy_slots;
  std::ranges::copy_if(trial_slots_, std::back_inserter(healthy_slots), is_healthy);
  std::vector<Trial> retried_trials;
  for (size_t i = 0; i < assigned_slots.size() && !healthy_slots.empty(); ++i) {
    if (!is_healthy(assigned_slots[i])) retried_trials.emplace_back(trials[i]).error.clear();
  }
  if (retried_trials.empty()) return;
  log_warning("{} trials failed on a device that completed no trial; retrying them on the other devices",
              retried_trials.size());
  schedule_trials(round_index, retried_trials, healthy_slots);
}

std::vector<TrialSlot> SweepScheduler::schedule_trials(size_t round_index, std::vector<Trial>& trials,
                                                       const std::vector<TrialSlot>& slots) {
  std::vector<TrialSlot> assigned_slots(trials.size());
  std::set<size_t> busy_slot_indices;
  run_parallel_jobs(trials.size(), static_cast<int>(slots.size()), [&](size_t i) {
    std::unique_lock lock(mutex_);
    size_t slot_index = 0;
    while (!busy_slot_indices.insert(slot_index).second) ++slot_index;
    lock.unlock();
    assigned_slots[i] = slots[slot_index];
    const std::exception_ptr error =
        run_trial(trials[i], sweep_.rounds[round_index].pause_after_epoch, assigned_slots[i]);
    lock.lock();
    busy_slot_indices.erase(slot_index);
    if (!first_error_) first_error_ = error;
    record_trial_result(trials[i], round_index);
  });
  update_trial_ranking(round_index);
  return assigned_slots;
}

std::exception_ptr SweepScheduler::run_trial(Trial& trial, std::optional<int> pause_after_epochs,
                                             const TrialSlot& slot) {
  log_info("trial {} of {}{}: {}", trial.number, sweep_.trials.size(),
           executor_.is_distributed() ? fmt::format(", on rank {}", slot.rank) : "", join(trial.swept_values));
  const RunDirectory run_directory = directory_.get_trial_directory(trial.number);
  const fs::path divergence_file = directory_.get_divergence_file(trial.number);
  try {
    // Training is deterministic, so the trial would diverge again. It is still ranked in the rounds that it completed.
    if (file_exists(divergence_file) && !has_reached_pause_epoch(run_directory, pause_after_epochs)) {
      throw DivergenceError("{}", read_file(divergence_file, megabyte));
    }
    trial.result = executor_.run_trial(
        {.config = trial.config,
         .run = run_directory,
         .pause_after_epochs = pause_after_epochs,
         .log_prefix = trial_slots_.size() > 1 ? SweepDirectory::get_trial_name(trial.number) + ": " : "",
         .slot = slot});
    trial.status = pause_after_epochs ? TrialStatus::paused : TrialStatus::finished;
    return nullptr;
  } catch (const std::exception& error) {
    trial.result.reset();
    trial.error = error.what();
    trial.status =
        dynamic_cast<const DivergenceError*>(&error) != nullptr ? TrialStatus::diverged : TrialStatus::failed;
    log_warning("trial {} failed: {}", trial.number, trial.error);
    if (trial.status == TrialStatus::diverged) write_file(divergence_file, trial.error);
    return std::current_exception();
  }
}

bool SweepScheduler::promote_best_pruned_trial() {
  if (sweep_.best_trial_index || std::ranges::count(sweep_.trials, TrialStatus::failed, &Trial::status) > 0)
    return false;
  const auto trial_index = select_best_trial(sweep_.trials, TrialStatus::pruned);
  if (trial_index) sweep_.trials[*trial_index].status = TrialStatus::planned;
  return trial_index.has_value();
}

void SweepScheduler::record_trial_result(const Trial& trial, size_t round_index) {
  sweep_.trials[trial.number - 1] = trial;
  has_started_trial_ = has_started_trial_ || directory_.get_trial_directory(trial.number).is_started();
  // update_trial_ranking() iterates over all trials, which would dominate a sweep of many short trials. If it takes 10
  // ms or more, it is throttled to 2% of the wall-clock time.
  if (last_ranking_duration_seconds_ < 0.01 ||
      time_since_ranking_.get_elapsed_seconds() > 50 * last_ranking_duration_seconds_)
    update_trial_ranking(round_index);
}

void SweepScheduler::update_trial_ranking(size_t round_index) {
  const Stopwatch stopwatch;
  if (const auto epoch_count = sweep_.rounds[round_index].pause_after_epoch)
    prune_trials(sweep_.trials, *epoch_count, sweep_.rounds[round_index + 1].trial_count);
  for (Trial& trial : sweep_.trials) {
    // A pruned trial may have finished in an earlier invocation, before a failed, higher-ranked trial was retried. It
    // remains a candidate for the best trial.
    if (trial.status == TrialStatus::pruned && directory_.get_trial_directory(trial.number).is_finished())
      trial.status = TrialStatus::finished;
  }
  sweep_.best_trial_index = select_best_trial(sweep_.trials);
  remove_unneeded_checkpoints();
  // Rerunning a complete sweep must not overwrite its table with the state of an earlier round.
  if (!RunDirectory{directory_.get_best_directory()}.is_finished()) write_trials_table();
  last_ranking_duration_seconds_ = stopwatch.get_elapsed_seconds();
  time_since_ranking_ = {};
}

void SweepScheduler::remove_unneeded_checkpoints() const {
  for (size_t i = 0; i < sweep_.trials.size(); ++i) {
    if (!sweep_.trials[i].is_terminal()) continue;
    const RunDirectory run_directory = directory_.get_trial_directory(sweep_.trials[i].number);
    fs::remove(run_directory.checkpoint_file());
    if (keep_weights_ == KeepWeights::best && i != sweep_.best_trial_index) fs::remove(run_directory.weights_file());
  }
}

void SweepScheduler::write_trials_table() const {
  if (has_started_trial_) write_csv(directory_.get_trials_file(), build_trials_table(sweep_));
}

}  // namespace cxrsev
