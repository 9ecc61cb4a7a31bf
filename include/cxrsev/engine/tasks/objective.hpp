// Defines the tensor operations of a task: targets, loss, metrics and predictions.
#pragma once

#include <ATen/core/Tensor.h>

#include <memory>
#include <vector>

#include "cxrsev/engine/tasks/task.hpp"
#include "cxrsev/stats/classification.hpp"

namespace cxrsev {

// The trainer and the predictor use a task only through this interface. B is the batch size.
//
// For each batch, the trainer passes the model's outputs to compute_losses() and then to reduce_outputs(). It stores
// the reduced outputs of all images, and at the end of the epoch passes them, on the CPU, to compute_epoch_losses(),
// compute_metrics() and build_predictions_table(). The predictor calls only reduce_outputs(), compute_pixel_maps() and
// build_predictions_table().
class Objective {
 public:
  virtual ~Objective() = default;

  // Returns a tensor with one entry along dimension 0 for each manifest row.
  virtual at::Tensor build_targets(const Table& rows) const = 0;
  // Returns placeholder targets of the same dtype and shape, for throughput measurement.
  virtual at::Tensor create_dummy_targets(int64_t image_count) const;

  // Returns the loss of each image, shape (B). `target_mask` is (B, 1, S, S) in [0, 1] if the task has target masks.
  virtual at::Tensor compute_losses(const at::Tensor& outputs, const at::Tensor& targets,
                                    const at::Tensor& target_mask) const = 0;

  // Returns shape (B, get_reduced_output_size()). Tasks with per-pixel outputs, which are too large to store for an
  // epoch, override these three methods. `target_mask` and `losses` are undefined during inference.
  virtual at::Tensor reduce_outputs(const at::Tensor& outputs, const at::Tensor& /*target_mask*/,
                                    const at::Tensor& /*losses*/) const {
    return outputs;
  }
  virtual int64_t get_reduced_output_size(const ModelSpec& spec) const { return spec.output_count; }
  // Recovers the loss of each image from its reduced outputs.
  virtual at::Tensor compute_epoch_losses(const at::Tensor& reduced_outputs, const at::Tensor& targets) const {
    return compute_losses(reduced_outputs, targets, {});
  }

  // Returns the history.csv columns of one split, without the "train_" or "val_" prefix.
  virtual std::vector<Metric> compute_metrics(const at::Tensor& reduced_outputs, const at::Tensor& targets) const = 0;
  virtual Table build_predictions_table(const Table& rows, const at::Tensor& reduced_outputs) const = 0;
  // Returns per-pixel probabilities, shape (B, 1, H, W), or an undefined tensor if the task predicts none.
  virtual at::Tensor compute_pixel_maps(const at::Tensor& /*outputs*/) const { return {}; }
};

// Creates the objective of the task that `card.task_name` identifies.
std::unique_ptr<Objective> create_objective(const ModelCard& card, const TrainConfig& config = {});

// Returns the elementwise loss of deep evidential regression (Amini et al. 2020). The last dimension of `outputs` holds
// the Normal-Inverse-Gamma parameter gamma, followed by nu, alpha - 1 and beta before softplus.
at::Tensor compute_evidential_losses(const at::Tensor& outputs, const at::Tensor& targets, double evidence_penalty);

}  // namespace cxrsev
