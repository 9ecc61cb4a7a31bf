// Trains one config into one run directory, or resumes the existing run in it.
#pragma once

#include "cxrsev/engine/training/training.hpp"
#include "cxrsev/pipeline/runtime.hpp"

namespace cxrsev {

struct TrainResult {
  ModelCard card;
  History history;
  int best_epoch = 0;        // counted from 1
  size_t skipped_count = 0;  // unreadable images
};

// Loads the data of `config`, which must be resolved, and trains on it. Training is data-parallel if `runtime` has a
// coordinator. The caller holds the lock of `run`.
TrainResult train_model(const Config& config, const RunDirectory& run, const Runtime& runtime);

// Starts or resumes `job.run`, unless it has finished or has reached `job.pause_after_epochs`. It sets
// `job.initial_weights_file` from the config. Throws an InputError if the directory holds a run with a different
// config, data or initial weights. The caller holds the directory's lock.
TrainResult train_or_resume(TrainingJob job, const TrainingData& data);

// Reads the result of a run that has completed at least one epoch.
TrainResult read_train_result(const RunDirectory& run, const Config& config);

// Returns true if `pause_after_epochs` is set, and `run` has completed at least that many epochs.
bool has_reached_pause_epoch(const RunDirectory& run, std::optional<int> pause_after_epochs);

// Throws an InputError if `run` was started on different images, labels or splits.
void require_same_data(const RunDirectory& run, const TrainingData& data);
// Throws an InputError unless the config stored in `file` equals `config`, apart from the paths of input files.
void require_same_config(const fs::path& file, const Config& config);

}  // namespace cxrsev
