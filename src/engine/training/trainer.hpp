// Implements the training loop for any model, objective and device. StepRunner::train_step() runs each step.
#pragma once

#include "background_writer.hpp"
#include "cxrsev/core/progress.hpp"
#include "cxrsev/engine/training/training.hpp"
#include "engine/data/data_loader.hpp"
#include "step_runner.hpp"

namespace cxrsev {

// Call load_checkpoint() if resuming, then init_process_group() if data-parallel, then run(). `job` and `data` must
// outlive the trainer.
class Trainer {
 public:
  Trainer(const TrainingJob& job, const TrainingData& data, std::shared_ptr<Model> model,
          const DeviceOptions& device_options);

  void load_checkpoint();
  // Saves a checkpoint for the other ranks if there is none, then joins the group of `job.process_group_factory`.
  void init_process_group();
  int world_size() const { return step_runner_.process_group().world_size(); }
  // Trains until the last epoch, early stopping or `job.pause_after_epochs`. On a stop signal, it saves a checkpoint
  // and throws Interrupted. In both cases, all files are complete by then.
  History run();
  bool is_finished() const;

 private:
  void train_epoch(ProgressBar& progress);
  void finish_epoch(ProgressBar& progress);
  at::Tensor compute_validation_outputs();
  bool is_best_epoch() const { return history_.find_best_epoch(config_.select_by) == history_.epoch_count(); }
  // Returns a function that writes the history so far and, if `val_outputs` is defined, the weights that it is passed
  // and their predictions. It does not refer to the trainer.
  BackgroundWriter::WriteFunction create_artifact_writer(const at::Tensor& val_outputs) const;

  void create_data_loaders();
  double get_learning_rate(size_t step) const;
  RowIndices get_epoch_indices() const;
  void require_finite(const at::Tensor& tensor);
  void stop_if_requested();
  TensorMap state_dict() const;
  // Submits the checkpoint and the artifacts to `writer_`. Pass `val_outputs` at the end of the best epoch so far.
  void save_checkpoint(const at::Tensor& val_outputs = {});
  double get_epoch_seconds() const { return resumed_epoch_seconds_ + epoch_stopwatch_.get_elapsed_seconds(); }

  const TrainingJob& job_;
  const TrainConfig& config_;
  const TrainingData& data_;
  DeviceOptions device_options_;
  std::unique_ptr<Objective> objective_;
  StepRunner step_runner_;
  std::unique_ptr<DataLoader> train_loader_;
  std::unique_ptr<DataLoader> val_loader_;
  at::Tensor train_targets_;
  at::Tensor val_targets_;
  size_t effective_batch_size_;
  size_t steps_per_epoch_;

  // A checkpoint holds the following five members, the weights and the optimizer state. It needs no RNG state, because
  // every seed derives from the epoch and step.
  History history_;
  std::vector<double> val_losses_;  // the val_loss column of `history_`
  size_t step_in_epoch_ = 0;
  at::Tensor epoch_outputs_;  // reduced outputs in sampling order, on the device
  double resumed_epoch_seconds_ = 0;

  Stopwatch epoch_stopwatch_;
  Stopwatch checkpoint_stopwatch_;
  int checkpoint_epoch_count_ = 0;  // the finished epochs in the latest checkpoint
  BackgroundWriter writer_;
};

// Reads only the header of the checkpoint of `run`.
SafetensorsMetadata read_checkpoint_metadata(const RunDirectory& run);

}  // namespace cxrsev
