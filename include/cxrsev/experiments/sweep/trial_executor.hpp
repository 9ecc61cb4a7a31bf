// Runs the trials of a sweep in this process or on worker ranks.
#pragma once

#include <vector>

#include "cxrsev/distributed/requests.hpp"
#include "cxrsev/experiments/train.hpp"
#include "cxrsev/pipeline/inputs/training_data.hpp"

namespace cxrsev {

// Returns `jobs_per_device` slots for each device of each rank. Every device's first slot precedes any second slot.
// Each worker also creates a new TrialExecutor, so this must be called before run_trial(). If `shared_file` is not
// empty, throws an InputError unless it exists on every worker.
std::vector<TrialSlot> initialize_trial_slots(const Runtime& runtime, int jobs_per_device,
                                              const fs::path& shared_file = {});

// Executes the trials of one sweep, and caches their training data. All member functions are thread-safe.
class TrialExecutor {
 public:
  explicit TrialExecutor(const Runtime& runtime) : runtime_(runtime), data_cache_(runtime) {}

  // Called on rank 0. Calls train_or_resume() on the rank of `request.slot`, and rethrows its exceptions.
  TrainResult run_trial(const TrialRequest& request);
  // Calls train_or_resume() in this process, with the device and thread count of `request.slot`.
  TrainResult run_local_trial(const TrialRequest& request);

  TrainingDataCache& data_cache() { return data_cache_; }
  bool is_distributed() const { return runtime_.coordinator != nullptr; }

 private:
  Runtime runtime_;
  TrainingDataCache data_cache_;
};

}  // namespace cxrsev
