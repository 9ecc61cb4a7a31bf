// Implements the learning rate scheduler, progressive resizing and the epoch sampler. All are pure functions of the
// config and the history, so a resumed run reproduces them exactly.
#pragma once

#include "cxrsev/formats/config/config.hpp"
#include "cxrsev/formats/tables/table.hpp"

namespace cxrsev {

// Holds the input size and the fraction of dropped tokens for an epoch.
struct TrainingStage {
  int image_size = 0;
  double token_drop = 0;

  auto operator<=>(const TrainingStage&) const = default;
};

// The last third of the epochs uses the full image size and all tokens, as validation does.
TrainingStage get_training_stage(const Config& config, int epoch);

// `epoch` and `step` are 0-based. The plateau scheduler reads `val_losses`, which has one value per finished epoch.
double compute_learning_rate(const TrainConfig& config, int epoch, size_t step, size_t steps_per_epoch,
                             const std::vector<double>& val_losses = {});

// Returns labels.size() row indices: a permutation, or a sample with replacement if balancing by label or view.
RowIndices sample_epoch_indices(const TrainConfig& config, int epoch, const Strings& labels, const Strings& views = {});

}  // namespace cxrsev
