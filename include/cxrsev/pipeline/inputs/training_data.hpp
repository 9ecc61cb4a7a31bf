// Validates and caches the training and validation images of a config. Test images are never opened.
#pragma once

#include <deque>
#include <mutex>

#include "cxrsev/engine/tasks/task.hpp"
#include "cxrsev/engine/training/training.hpp"
#include "cxrsev/pipeline/runtime.hpp"

namespace cxrsev {

// Reads the manifest, and assigns fold `config.fold` to the val split if it is greater than 0.
Table read_configured_manifest(const DataConfig& config);

// Holds every setting that determines the training data, so equal requests can share it.
struct TrainingDataRequest {
  explicit TrainingDataRequest(const Config& run_config);
  // Uses the rendering version of `run` if it has started.
  TrainingDataRequest(const Config& run_config, const RunDirectory& run);
  bool operator==(const TrainingDataRequest&) const = default;

  DataConfig config;
  const TaskDefinition* task;
  bool needs_lung_masks;
  bool needs_zone_embeddings;
  bool needs_views;
  int rendering_version;
};

struct CohortSize {
  TrainingData metadata;  // its `train` and `val` are empty
  size_t train_count = 0;
  size_t val_count = 0;
};

// Counts the train and val rows of the manifest, without opening any image.
CohortSize read_cohort_size(const TrainingDataRequest& request);

TrainingData prepare_training_data(const TrainingDataRequest& request, const Runtime& runtime);

// Prepares the data once per distinct request, for the trials of a sweep. It is thread-safe.
class TrainingDataCache {
 public:
  explicit TrainingDataCache(Runtime runtime) : runtime_(std::move(runtime)) {}
  std::shared_ptr<const TrainingData> get_or_prepare(const TrainingDataRequest& request);

 private:
  Runtime runtime_;
  std::mutex mutex_;
  std::deque<std::pair<TrainingDataRequest, std::shared_ptr<const TrainingData>>> entries_;  // a bounded FIFO cache
};

}  // namespace cxrsev
