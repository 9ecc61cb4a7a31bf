#include "cxrsev/experiments/train.hpp"

#include <nlohmann/json.hpp>

#include "cxrsev/core/error.hpp"
#include "cxrsev/core/log.hpp"
#include "cxrsev/distributed/coordinator.hpp"
#include "cxrsev/experiments/ranks.hpp"
#include "cxrsev/experiments/weights.hpp"
#include "cxrsev/pipeline/inputs/training_data.hpp"
#include "cxrsev/pipeline/outputs.hpp"

namespace cxrsev {
namespace {

bool is_local_weights_source(const WeightsSource& weights) { return weights.kind == WeightsSource::Kind::path; }

// A started run no longer reads its initial weights, so a missing file is not an error.
void require_same_initial_weights(const RunDirectory& run, const ModelConfig& model) {
  if (!run.is_started() || !is_local_weights_source(model.weights) || !file_exists(locate_weights(model.weights)))
    return;
  if (run.read_model_card().initial_weights_hash == compute_weights_hash(locate_weights(model.weights))) return;
  throw InputError("{} was started from weights that differ from those now in {}; choose another --out, or remove it",
                   run.path.string(), model.weights.location);
}

void require_new_or_same_run(const RunDirectory& run, const Config& config) {
  OutputGuard::check_resumable(describe_run_output(run.path));
  if (run.is_started()) require_same_config(run.config_file(), config);
}

}  // namespace

void require_same_config(const fs::path& file, const Config& config) {
  const fs::path directory = resolve_parent_directory(file);
  Config stored_config = load_config(file);
  // Input paths are ignored, because the files may have been moved. require_same_data() compares their contents.
  stored_config.data.manifest = config.data.manifest;
  stored_config.data.masks = config.data.masks;
  stored_config.data.embeddings = config.data.embeddings;
  if (is_local_weights_source(stored_config.model.weights) && is_local_weights_source(config.model.weights))
    stored_config.model.weights = config.model.weights;
  // A sweep stores its config unresolved. Up to version 0.2.0, it stored an unset train.select_by as accuracy.
  if (config.train.select_by == "auto" && stored_config.train.select_by == "accuracy")
    stored_config.train.select_by = "auto";
  const Strings differences =
      list_config_differences(config_to_json(stored_config, directory), config_to_json(config, directory));
  if (differences.empty()) return;
  throw InputError(
      "{} contains results of a different config; choose another --out, or remove it. The differences:\n  {}",
      file.parent_path().string(), join(differences, "\n  "));
}

void require_same_data(const RunDirectory& run, const TrainingData& data) {
  if (!run.is_started()) return;
  const ModelCard card = run.read_model_card();
  if (card.data_hash == data.compute_data_hash() && card.split_hash == data.compute_split_hash()) return;
  throw InputError(
      "{} was trained on different data: the images, labels, masks, embeddings or splits of {} have changed. Choose "
      "another --out, or remove it",
      run.path.string(), data.train.rows.file());
}

bool has_reached_pause_epoch(const RunDirectory& run, std::optional<int> pause_after_epochs) {
  return pause_after_epochs && file_exists(run.history_file()) &&
         run.read_history().epoch_count() >= *pause_after_epochs;
}

TrainResult train_or_resume(TrainingJob job, const TrainingData& data) {
  const Config& config = job.config;
  const RunDirectory& run = job.run;
  require_new_or_same_run(run, config);
  require_same_data(run, data);
  require_same_initial_weights(run, config.model);
  if (run.is_finished()) {
    log_info("{} has already finished", run.path.string());
    fs::remove(run.checkpoint_file());
  } else if (!has_reached_pause_epoch(run, job.pause_after_epochs)) {
    if (!is_resumable(run)) job.initial_weights_file = locate_weights(get_weights_source(config.model));
    run_training_job(job, data);
  }
  return read_train_result(run, config);
}

TrainResult read_train_result(const RunDirectory& run, const Config& config) {
  const History history = run.read_history();
  return {.card = run.read_model_card(),
          .history = history,
          .best_epoch = history.find_best_epoch(config.train.select_by),
          .skipped_count = run.read_skipped_images().size()};
}

TrainResult train_model(const Config& config, const RunDirectory& run, const Runtime& runtime) {
  // Run the inexpensive checks before the images are decoded.
  check_device(runtime.device);
  require_new_or_same_run(run, config);
  const TrainingData data = prepare_training_data(TrainingDataRequest(config, run), runtime);
  TrainingJob job{.config = config,
                  .run = run,
                  .device = get_root_resources(runtime).devices.front(),
                  .cache_directory = runtime.get_cache_directory()};
  if (runtime.coordinator == nullptr) return train_or_resume(job, data);
  runtime.coordinator->run_data_parallel({config, run}, get_rank_options(runtime), [&](ProcessGroupFactory& factory) {
    job.process_group_factory = &factory;
    train_or_resume(job, data);
  });
  return read_train_result(run, config);
}

}  // namespace cxrsev
