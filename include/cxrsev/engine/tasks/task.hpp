// Defines what a model is trained to predict, and looks tasks up in the registry. This header does not need LibTorch.
//
// To add a task, write src/engine/tasks/NAME_task.cpp and list it in src/engine/tasks/task_registry.hpp. If it has a
// new `prediction_type`, also add a TaskPipeline (pipeline/tasks/task_pipeline.hpp).
#pragma once

#include <memory>

#include "cxrsev/engine/data/training_data.hpp"
#include "cxrsev/formats/artifacts/run_directory.hpp"
#include "cxrsev/formats/config/config.hpp"

namespace cxrsev {

class Objective;

// The values of TaskDefinition::prediction_type that the built-in tasks use.
namespace prediction_types {
constexpr const char* classes = "classes";
constexpr const char* regression = "regression targets";
constexpr const char* masks = "masks";
}  // namespace prediction_types

// Specifies where Batch::target_mask comes from.
enum class TargetMaskSource { none, lung_masks, boxes };

struct TaskDefinition {
  // ModelCard::task_name stores this name.
  std::string name;
  // Tasks of the same type write the same predictions columns, and share a TaskPipeline.
  std::string prediction_type;

  // A config selects the first registered task whose `objective` equals model.objective and whose matches_config(), if
  // it has one, returns true.
  std::string objective = "auto";
  bool (*matches_config)(const Config& config) = nullptr;
  // Throws an InputError for options that the task does not support, and applies its defaults. It may be null.
  void (*resolve_config)(Config& config) = nullptr;
  // The allowed values of train.select_by. The first is the default.
  Strings selection_metrics;

  TargetMaskSource target_mask_source = TargetMaskSource::none;
  // Returns the train and val rows of `manifest` that have targets. Sets the classes, targets and other fields of
  // `data` that model.json records, and adds the target columns to `data.hashed_columns`.
  Table (*prepare_targets)(const DataConfig& config, const Table& manifest, TrainingData& data) = nullptr;

  // Returns the output width of the model's head.
  int (*count_outputs)(const ModelCard& card) = nullptr;
  // Throws an InputError that names `file` if the task's model.json fields are inconsistent. It may be null.
  void (*check_model_card)(const ModelCard& card, const fs::path& file) = nullptr;
  std::unique_ptr<Objective> (*create_objective)(const ModelCard& card, const TrainConfig& config) = nullptr;

  const std::string& get_primary_metric() const { return selection_metrics.front(); }
  bool predicts_classes() const { return prediction_type == prediction_types::classes; }
  bool predicts_masks() const { return prediction_type == prediction_types::masks; }
};

// Both overloads throw an InputError if no registered task matches.
const TaskDefinition& get_task(const Config& config);
const TaskDefinition& get_task(const ModelCard& card);

// Throws an InputError if model.objective or train.select_by has a value that no registered task accepts.
void check_task_option_values(const Config& config);

// Returns `config` with the task's default selection metric, and without the augmentation that its targets or a frozen
// encoder cannot use. Throws an InputError if options are incompatible with each other, the model or the task.
Config resolve_config(Config config);

// Returns true if the model predicts a Normal-Inverse-Gamma distribution for each regression target.
bool is_evidential(const Config& config);

// Returns true if the train.select_by metric of `config` can be ranked against that of `other`.
bool have_comparable_metrics(const Config& config, const Config& other);

// Reads the run's model.json. Throws an InputError if it is inconsistent with its architecture or task.
ModelCard load_model_card(const RunDirectory& run);

}  // namespace cxrsev
