#include "cxrsev/engine/training/training.hpp"

#include <torch/version.h>

#include <nlohmann/json.hpp>

#include "cxrsev/core/error.hpp"
#include "cxrsev/core/log.hpp"
#include "cxrsev/core/version.hpp"
#include "cxrsev/formats/tables/csv.hpp"
#include "cxrsev/formats/tables/provenance.hpp"
#include "cxrsev/models/weights/pretrained.hpp"
#include "cxrsev/ops/cpu_precision.hpp"
#include "trainer.hpp"

namespace cxrsev {
namespace {

Table build_run_cohort_table(const TrainingData& data) {
  Table cohort;
  for (const char* name : {columns::id, columns::label, columns::split, columns::patient, columns::hash}) {
    Strings cells = data.train.rows.get_column_or_blank(name);
    std::ranges::copy(data.val.rows.get_column_or_blank(name), std::back_inserter(cells));
    cohort.set_column(name, std::move(cells));
  }
  return cohort;
}

// Builds the initial model, and writes the files that describe the run.
std::shared_ptr<Model> initialize_run(const TrainingJob& job, const TrainingData& data) {
  const Config& config = job.config;
  ModelCard card = build_initial_model_card(config, data);
  const ModelSpec& spec = card.spec;
  const fs::path& weights_file = job.initial_weights_file;
  const PretrainedModel initial_model = weights_file.empty()
                                            ? PretrainedModel{create_random_init_model(spec, config.train.seed), {}}
                                            : load_pretrained_model(spec, weights_file, config.train.seed);

  card.spec = initial_model.model->spec();
  card.parameter_count = initial_model.model->count_parameters();
  card.gflops = initial_model.model->count_flops().gflops();
  card.data_hash = data.compute_data_hash();
  card.split_hash = data.compute_split_hash();
  card.initial_weights_hash = weights_file.empty() ? "" : initial_model.weights_checksum.to_hex();
  write_model_card(job.run.model_card_file(), card);
  write_csv(job.run.cohort_file(), build_run_cohort_table(data));
  if (data.skipped_images.size() > 0) write_csv(job.run.skipped_file(), data.skipped_images);
  write_json(job.run.config_file(), config_to_json(config, job.run.path));
  return initial_model.model;
}

// Returns the precision in which `run` began, unless it has moved to another type of device or to one that lacks that
// precision. `automatic_options` are those that train.precision=auto selects for a new run.
Precision select_resumed_precision(const RunDirectory& run, const DeviceOptions& automatic_options) {
  const Precision automatic_precision = automatic_options.get_precision();
  SafetensorsMetadata metadata = read_checkpoint_metadata(run);
  const auto stored_index = find_index(precision_names, metadata["precision"]);
  // Up to version 0.2.0, a checkpoint recorded no precision, and auto selected fp32 where it now selects int16.
  if (!stored_index) return automatic_precision == Precision::int16 ? Precision::fp32 : automatic_precision;
  const auto stored_precision = static_cast<Precision>(*stored_index);
  const bool is_supported =
      metadata["device_type"] == c10::DeviceTypeName(automatic_options.device.type()) &&
      (stored_precision != Precision::int16 || ops::supports_int16_gemm(automatic_options.device)) &&
      (stored_precision != Precision::bf16 || automatic_precision == Precision::bf16);
  return is_supported ? stored_precision : automatic_precision;
}

}  // namespace

ModelCard build_initial_model_card(const Config& config, const TrainingData& data) {
  const TaskDefinition& task = get_task(config);
  ModelCard card{.resized_size = config.data.get_resized_size(),
                 .full_precision = config.train.precision == Precision::fp32,
                 .image_domain = data.image_domain,
                 .classes = data.classes,
                 .positive_class = data.positive_class,
                 .excluded_labels = data.excluded_labels,
                 .targets = data.targets,
                 .evidential = is_evidential(config),
                 .zone_embedding_source_hash = data.zone_embedding_source_hash,
                 .area_thresholds = data.area_thresholds,
                 .task_name = task.name};
  card.spec = create_model_spec(config, task.count_outputs(card), data.zone_embedding_dim);
  return card;
}

bool is_resumable(const RunDirectory& run) { return file_exists(run.checkpoint_file()); }

void run_training_job(const TrainingJob& job, const TrainingData& data) try {
  const TrainConfig& config = job.config.train;
  const bool is_resuming = !job.is_main_rank || is_resumable(job.run);
  DeviceOptions device_options = init_device(job.device, config.precision);
  if (is_resuming && config.precision == Precision::automatic)
    device_options = init_device(job.device, select_resumed_precision(job.run, device_options));
  const DedicatedStreamGuard stream(device_options.device);
  Trainer trainer(job, data, is_resuming ? build_model(load_model_card(job.run).spec) : initialize_run(job, data),
                  device_options);
  log_info("{}{} on {} training and {} validation images ({})", job.log_prefix, job.config.model.name,
           data.train.rows.size(), data.val.rows.size(), device_options.to_string());
  if (is_resuming) trainer.load_checkpoint();
  if (job.process_group_factory != nullptr) trainer.init_process_group();
  const History history = trainer.run();
  if (!trainer.is_finished() || !job.is_main_rank) return;

  write_json(job.run.summary_file(),
             {{"epochs", history.epoch_count()},
              {"best_epoch", history.find_best_epoch(config.select_by)},
              {"selected_by", "val_" + config.select_by},
              {"compute", device_options.to_string() +
                              (trainer.world_size() > 1 ? fmt::format(", {} ranks", trainer.world_size()) : "")},
              {model_id_column, job.run.read_model_id()},
              {"cxrsev", get_program_version()},
              {"libtorch", TORCH_VERSION}});
  fs::remove(job.run.checkpoint_file());
} catch (const c10::Error& error) {
  rethrow_torch_error(error);
}

std::string compute_weights_hash(const fs::path& weights_file) {
  return read_safetensors(weights_file).checksum.to_hex();
}

Strings expand_device_names(const std::string& device) {
  if (!check_device(device) || device.starts_with("cuda:")) return {device};
  Strings names;
  for (int index = 0; index < at::detail::getCUDAHooks().deviceCount(); ++index)
    names.push_back(fmt::format("cuda:{}", index));
  return names;
}

std::optional<int> check_device(const std::string& device) {
  const c10::Device resolved_device = init_device(device, Precision::fp32).device;
  return resolved_device.is_cpu() ? std::nullopt : std::optional<int>(resolved_device.index());
}

}  // namespace cxrsev
