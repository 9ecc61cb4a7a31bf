// Defines the cached images and targets that a run trains on. This header does not need LibTorch.
#pragma once

#include <string>
#include <vector>

#include "cxrsev/formats/artifacts/image_cache.hpp"
#include "cxrsev/formats/artifacts/model_card.hpp"
#include "cxrsev/formats/tables/table.hpp"

namespace cxrsev {

// Holds one split. Each vector is in the order of `rows`, or is empty if training does not use it.
struct LabeledImages {
  Table rows;  // has `id`, `hash`, and either `label` (a class name) or the target columns
  std::vector<CachedImage> images;
  std::vector<CachedImage> masks;      // the task's target masks if it has any, else the model's input lung masks
  std::vector<float> zone_embeddings;  // (images, zone_count, zone_embedding_dim)
};

struct TrainingData {
  LabeledImages train;
  LabeledImages val;
  std::vector<ClassDefinition> classes;
  std::string positive_class;
  Strings excluded_labels;
  Table skipped_images;  // has `id` and `reason` for each unreadable image

  std::vector<RegressionTarget> targets;
  int zone_embedding_dim = 0;
  std::string zone_embedding_source_hash;
  Strings hashed_columns{"hash", "label"};  // every column that affects training

  std::vector<double> area_thresholds;
  TrainingImageDomain image_domain;

  // Returns the hash of `hashed_columns` in both splits.
  std::string compute_data_hash() const;
  // Returns the hash of the ids in both splits.
  std::string compute_split_hash() const;
};

// Returns the train rows followed by the val rows. Throws an InputError if either split is empty.
Table select_train_and_val_rows(const Table& manifest);

}  // namespace cxrsev
