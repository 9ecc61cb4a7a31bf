// Runs training steps (forward, backward, gradient all-reduce, optimizer step) and validation steps on one device.
#pragma once

#include "cxrsev/engine/device/device.hpp"
#include "cxrsev/engine/device/graphed_step.hpp"
#include "cxrsev/engine/tasks/objective.hpp"
#include "cxrsev/engine/training/lr_scheduler.hpp"
#include "cxrsev/engine/training/optimizer.hpp"
#include "engine/data/batch.hpp"
#include "gradient_reducer.hpp"

namespace cxrsev {

// Call begin_training() before a sequence of train_step() calls, and begin_validation() before a sequence of
// validation_step() calls. All tensors are on the device, and no method synchronizes it.
class StepRunner {
 public:
  StepRunner(const Config& config, std::shared_ptr<Model> model, const Objective& objective,
             const DeviceOptions& device_options);

  Model& model() const { return *model_; }

  // Returns the weights and the optimizer state. The tensors share storage with the originals.
  TensorMap state_dict() const;

  // Enables data parallelism: this rank then computes only its shard of each batch. All ranks must have the same state
  // and receive the same global batches.
  void set_process_group(std::unique_ptr<ProcessGroup> group);
  ProcessGroup& process_group() const { return *process_group_; }

  void begin_training(const TrainingStage& stage);
  // Runs one optimizer step, with augmentation and dropout seeded by `global_step`. Returns the reduced outputs of the
  // global batch, which are valid until the next call.
  at::Tensor train_step(Batch batch, double learning_rate, uint64_t global_step);
  // Returns the batch size that validation_step() should be given.
  size_t begin_validation();
  // Returns the reduced outputs of `batch`.
  at::Tensor validation_step(const Batch& batch);

 private:
  struct ForwardResult {
    at::Tensor losses;
    at::Tensor reduced_outputs;  // detached
  };

  // A CUDA graph captures this part of train_step().
  at::Tensor execute_train_step(const TrainingStage& stage, const Batch& batch, const at::Tensor& learning_rate);
  ForwardResult forward(const Batch& batch, int64_t image_size, const ForwardContext& context) const;
  size_t get_micro_batch_size() const;

  const Config& config_;
  const Objective& objective_;
  DeviceOptions device_options_;
  std::shared_ptr<Model> model_;
  Optimizer optimizer_;

  at::Generator generator_;
  GraphedStep::StepFunction step_function_;
  std::unique_ptr<ProcessGroup> process_group_ = std::make_unique<ProcessGroup>();
  std::unique_ptr<GradientReducer> gradient_reducer_;
  at::Tensor sync_batch_norm_rank_weight_;  // defined only if the model has synchronized batch norm
};

inline size_t compute_effective_batch_size(const TrainConfig& config) {
  return static_cast<size_t>(config.batch_size) * config.accumulation;
}

}  // namespace cxrsev
