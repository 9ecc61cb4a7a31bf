#include "trainer.hpp"

#include <ATen/ATen.h>

#include <cmath>

#include "cxrsev/core/error.hpp"
#include "cxrsev/core/interrupt.hpp"
#include "cxrsev/core/log.hpp"
#include "cxrsev/formats/artifacts/tensorboard_events.hpp"
#include "cxrsev/formats/tables/csv.hpp"
#include "cxrsev/formats/tables/provenance.hpp"
#include "cxrsev/models/weights/pretrained.hpp"

namespace cxrsev {
namespace {

// A training image advances the progress bar three times as far as a validation image, because of its backward pass.
constexpr size_t train_image_progress_weight = 3;

// Returns `read(checkpoint file)`, and adds the remedy to any error.
template <class Read>
auto read_checkpoint_file(Read read, const RunDirectory& run) try {
  return read(run.checkpoint_file());
} catch (const InputError& error) {
  throw InputError("{}\nRestore the checkpoint file, or delete it to restart training", error.what());
}

}  // namespace

SafetensorsMetadata read_checkpoint_metadata(const RunDirectory& run) {
  return read_checkpoint_file(read_safetensors_metadata, run);
}

Trainer::Trainer(const TrainingJob& job, const TrainingData& data, std::shared_ptr<Model> model,
                 const DeviceOptions& device_options)
    : job_(job),
      config_(job.config.train),
      data_(data),
      device_options_(device_options),
      objective_(create_objective(build_initial_model_card(job.config, data), config_)),
      step_runner_(job.config, std::move(model), *objective_, device_options),
      train_targets_(objective_->build_targets(data.train.rows)),
      val_targets_(objective_->build_targets(data.val.rows)),
      effective_batch_size_(compute_effective_batch_size(config_)),
      steps_per_epoch_((data.train.rows.size() + effective_batch_size_ - 1) / effective_batch_size_),
      epoch_outputs_(
          at::zeros({train_targets_.size(0), objective_->get_reduced_output_size(step_runner_.model().spec())},
                    device_options.device)),
      writer_(job.writes_in_background.value_or(!device_options.device.is_cpu())) {}

void Trainer::init_process_group() {
  create_data_loaders();
  if (!fs::exists(job_.run.checkpoint_file())) save_checkpoint();
  writer_.wait();
  const c10::Device device = device_options_.device;
  step_runner_.set_process_group(job_.process_group_factory->create_process_group(
      {.gpu_index = device.is_cpu() ? std::nullopt : std::optional<int>(device.index()),
       .device_description = fmt::format("{}, {}", c10::DeviceTypeName(device.type(), /*lower_case=*/true),
                                         device_options_.get_precision_name())}));
}

History Trainer::run() {
  create_data_loaders();
  const int last_epoch = job_.pause_after_epochs.value_or(config_.epochs);
  const size_t progress_per_epoch = train_image_progress_weight * data_.train.rows.size() + data_.val.rows.size();
  ProgressBar progress(
      job_.log_prefix + "training", last_epoch * progress_per_epoch,
      history_.epoch_count() * progress_per_epoch +
          train_image_progress_weight * std::min(step_in_epoch_ * effective_batch_size_, data_.train.rows.size()));
  while (step_runner_.process_group().all_reduce_any(!is_finished()) && history_.epoch_count() < last_epoch) {
    epoch_stopwatch_ = {};
    train_epoch(progress);
    finish_epoch(progress);
  }
  writer_.wait();
  return history_;
}

bool Trainer::is_finished() const {
  if (history_.epoch_count() >= config_.epochs) return true;
  return config_.patience > 0 && history_.epoch_count() > 0 &&
         history_.epoch_count() - history_.find_best_epoch(config_.select_by) >= config_.patience;
}

void Trainer::train_epoch(ProgressBar& progress) {
  step_runner_.begin_training(get_training_stage(job_.config, history_.epoch_count()));
  const RowIndices epoch_indices = get_epoch_indices();
  while (step_in_epoch_ < steps_per_epoch_) {
    const size_t start_index = step_in_epoch_ * effective_batch_size_;
    const size_t batch_size = std::min(effective_batch_size_, epoch_indices.size() - start_index);
    const size_t global_step = history_.epoch_count() * steps_per_epoch_ + step_in_epoch_;
    const Batch batch = train_loader_->load_batch(std::span(epoch_indices).subspan(start_index, batch_size));
    const at::Tensor outputs = step_runner_.train_step(batch, get_learning_rate(step_in_epoch_), global_step);
    epoch_outputs_.narrow(0, static_cast<int64_t>(start_index), outputs.size(0)).copy_(outputs);
    ++step_in_epoch_;
    progress.advance(train_image_progress_weight * batch_size);
    // `item()` synchronizes the device, so on CUDA the divergence check is deferred to the next checkpoint or the end
    // of the epoch.
    if (device_options_.device.is_cpu()) require_finite(epoch_outputs_);
    stop_if_requested();
    if (checkpoint_stopwatch_.get_elapsed_seconds() >= job_.checkpoint_interval_seconds) save_checkpoint();
  }
}

at::Tensor Trainer::compute_validation_outputs() {
  const size_t image_count = data_.val.rows.size();
  const at::Tensor outputs = epoch_outputs_.new_zeros({static_cast<int64_t>(image_count), epoch_outputs_.size(1)});
  const size_t batch_size = step_runner_.begin_validation();
  // Batches are assigned to the ranks round-robin, so the all-reduce counts each image once.
  ProcessGroup& process_group = step_runner_.process_group();
  for (size_t round_offset = 0; round_offset < image_count; round_offset += batch_size * process_group.world_size()) {
    if (const size_t start_index = round_offset + batch_size * process_group.rank(); start_index < image_count) {
      const at::Tensor batch_outputs = step_runner_.validation_step(val_loader_->load_range(start_index, batch_size));
      outputs.narrow(0, static_cast<int64_t>(start_index), batch_outputs.size(0)).copy_(batch_outputs);
    }
    stop_if_requested();
  }
  process_group.all_reduce(outputs);
  const at::Tensor cpu_outputs = outputs.cpu();
  require_finite(cpu_outputs);
  return cpu_outputs;
}

void Trainer::finish_epoch(ProgressBar& progress) {
  const int epoch = history_.epoch_count();
  const at::Tensor val_outputs = compute_validation_outputs();
  progress.advance(data_.val.rows.size());
  const at::Tensor train_outputs = epoch_outputs_.cpu();
  require_finite(train_outputs);  // even if this epoch gets no checkpoint
  const at::Tensor train_targets = index_select_rows(train_targets_, get_epoch_indices());
  const auto train_loss = objective_->compute_epoch_losses(train_outputs, train_targets).mean().item<double>();
  const auto val_loss = objective_->compute_epoch_losses(val_outputs, val_targets_).mean().item<double>();

  std::vector<std::pair<std::string, double>> epoch_metrics{{"train_loss", train_loss},
                                                            {"val_loss", val_loss},
                                                            {"seconds", std::round(1000 * get_epoch_seconds()) / 1000},
                                                            {"lr", get_learning_rate(0)}};
  for (const Metric& metric : objective_->compute_metrics(train_outputs, train_targets)) {
    epoch_metrics.emplace_back("train_" + metric.name, metric.value);
  }
  for (const Metric& metric : objective_->compute_metrics(val_outputs, val_targets_)) {
    epoch_metrics.emplace_back("val_" + metric.name, metric.value);
  }
  history_.add_epoch(epoch_metrics);
  val_losses_.push_back(val_loss);
  step_in_epoch_ = 0;
  resumed_epoch_seconds_ = 0;
  // Only the current weights can be regenerated from a checkpoint, so the best epoch always has one.
  if (!writer_.is_enabled() || is_best_epoch() || is_finished() || history_.epoch_count() == job_.pause_after_epochs ||
      checkpoint_stopwatch_.get_elapsed_seconds() >= job_.min_checkpoint_interval_seconds)
    save_checkpoint(is_best_epoch() ? val_outputs : at::Tensor());

  log_info("{}epoch {}/{}: training loss {:.4f}, validation {} {:.4f}{}, {} left", job_.log_prefix, epoch + 1,
           config_.epochs, train_loss, config_.select_by, history_.get_column_values("val_" + config_.select_by).back(),
           is_best_epoch() ? " (best)" : "",
           format_duration(is_finished() ? 0 : progress.estimate_remaining_seconds()));
}

BackgroundWriter::WriteFunction Trainer::create_artifact_writer(const at::Tensor& val_outputs) const {
  std::optional<Table> predictions;
  if (val_outputs.defined()) predictions = objective_->build_predictions_table(data_.val.rows, val_outputs);
  return [run = job_.run, history = history_, predictions, spec = step_runner_.model().spec(),
          weights = step_runner_.model().state_dict()](const TensorMap& tensors) mutable {
    if (predictions) {
      for (auto& [name, weight] : weights) weight = tensors.at(name);
      save_model(spec, weights, run.weights_file());
      set_model_id(*predictions, run.read_model_id());
      write_csv(run.predictions_file(), *predictions);
    }
    // history.csv is written last, so that load_checkpoint() can infer from it that the other files are current.
    write_tensorboard_events(run.events_file(), history);
    write_csv(run.history_file(), history.table());
  };
}

// When resuming, call this after loading the checkpoint: the loaders compute a frozen encoder's features, which
// requires its weights.
void Trainer::create_data_loaders() {
  if (train_loader_) return;
  train_loader_ =
      std::make_unique<DataLoader>(data_.train, train_targets_, job_, step_runner_.model(), device_options_);
  val_loader_ = std::make_unique<DataLoader>(data_.val, val_targets_, job_, step_runner_.model(), device_options_);
}

double Trainer::get_learning_rate(size_t step) const {
  return compute_learning_rate(config_, history_.epoch_count(), step, steps_per_epoch_, val_losses_);
}

RowIndices Trainer::get_epoch_indices() const {
  return sample_epoch_indices(config_, history_.epoch_count(), data_.train.rows.get_column_or_blank(columns::label),
                              data_.train.rows.get_column_or_blank(columns::view));
}

void Trainer::require_finite(const at::Tensor& tensor) {
  if (tensor.isfinite().all().item<bool>()) return;
  writer_.wait();
  throw DivergenceError(
      "training diverged in epoch {}: the outputs or weights are not finite. Try a lower train.lr, or train.clip_norm. "
      "{}",
      history_.epoch_count() + 1,
      fs::exists(job_.run.weights_file()) ? "The weights of the best epoch so far are saved"
                                          : "No epoch finished, so there is no weights file");
}

void Trainer::stop_if_requested() {
  if (!step_runner_.process_group().all_reduce_any(is_stop_requested())) return;
  request_stop();  // another rank may have received the signal
  save_checkpoint();
  writer_.wait();
  log_info("{}saved at epoch {}, step {}; rerun the same command to resume", job_.log_prefix,
           history_.epoch_count() + 1, step_in_epoch_);
  throw_if_stop_requested();
}

TensorMap Trainer::state_dict() const {
  TensorMap tensors = step_runner_.state_dict();
  tensors["trainer.epoch_outputs"] = epoch_outputs_;
  return tensors;
}

void Trainer::save_checkpoint(const at::Tensor& val_outputs) {
  if (!job_.is_main_rank) return;
  // A diverged state must not overwrite the last finite checkpoint.
  require_finite(epoch_outputs_);
  require_finite(at::stack(at::_foreach_norm(step_runner_.model().parameters())));
  const SafetensorsMetadata metadata{{"history", format_csv(history_.table())},
                                     {"device_type", c10::DeviceTypeName(device_options_.device.type())},
                                     {"precision", device_options_.get_precision_name()},
                                     {"step", std::to_string(step_in_epoch_)},
                                     {"seconds", format_number(step_in_epoch_ == 0 ? 0 : get_epoch_seconds())}};
  BackgroundWriter::WriteFunction write_artifacts;
  if (history_.epoch_count() > checkpoint_epoch_count_) write_artifacts = create_artifact_writer(val_outputs);
  writer_.submit(state_dict(),
                 [file = job_.run.checkpoint_file(), metadata, write_artifacts](const TensorMap& tensors) {
                   // The checkpoint is saved first, because the other files can be regenerated from it.
                   write_safetensors(file, tensors, metadata);
                   if (write_artifacts) write_artifacts(tensors);
                 });
  checkpoint_epoch_count_ = history_.epoch_count();
  checkpoint_stopwatch_ = {};
}

void Trainer::load_checkpoint() {
  const std::string file = job_.run.checkpoint_file().string();
  SafetensorsFile checkpoint = read_checkpoint_file(read_safetensors, job_.run);
  load_state_dict(checkpoint.tensors, state_dict(), file);
  const auto step = parse_number(checkpoint.metadata["step"]);
  if (!step) throw InputError("{} is not a cxrsev checkpoint: its metadata has no numeric 'step'", file);
  step_in_epoch_ = static_cast<size_t>(*step);
  resumed_epoch_seconds_ = parse_number(checkpoint.metadata["seconds"]).value_or(0);
  if (const std::string& history_csv = checkpoint.metadata["history"]; !history_csv.empty()) {
    history_ = History(parse_csv(history_csv, file, {"epoch"}));
    val_losses_ = history_.get_column_values("val_loss");
  }
  checkpoint_epoch_count_ = history_.epoch_count();
  log_info("{}continuing after {} epochs and {} steps", job_.log_prefix, history_.epoch_count(), step_in_epoch_);

  const bool are_artifacts_current =
      fs::exists(job_.run.history_file()) && job_.run.read_history().epoch_count() == history_.epoch_count();
  create_data_loaders();
  if (job_.is_main_rank && step_in_epoch_ == 0 && history_.epoch_count() > 0 && !are_artifacts_current)
    create_artifact_writer(is_best_epoch() ? compute_validation_outputs() : at::Tensor())(state_dict());
}

}  // namespace cxrsev
