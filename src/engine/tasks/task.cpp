#include "cxrsev/engine/tasks/task.hpp"

#include <algorithm>
#include <set>

#include "cxrsev/core/error.hpp"
#include "cxrsev/models/registry.hpp"
#include "task_registry.hpp"

namespace cxrsev {
namespace {

const std::vector<TaskDefinition>& get_task_registry() {
  static const std::vector<TaskDefinition> registry = [] {
    std::vector<TaskDefinition> tasks;
    for (const auto create_task : task_factories) tasks.push_back(create_task());
    return tasks;
  }();
  return registry;
}

// Rejects the options that belong to another prediction type.
void check_prediction_type_options(const Config& config, const TaskDefinition& task) {
  const auto& [data, augment, model, train, sweep] = config;
  if (!task.predicts_classes() &&
      (!data.classes.empty() || !data.positive.empty() || train.balanced_sampling || train.view_balanced)) {
    throw InputError(
        "data.classes, data.positive, train.balanced_sampling and train.view_balanced apply to classification, not to "
        "{}",
        task.name);
  }
  if (task.prediction_type != prediction_types::regression && model.evidential == true)
    throw InputError("model.evidential requires data.targets");
}

void check_model_spec(const ModelSpec& spec) {
  Config config{.data = {.image_size = spec.image_size},
                .model = {.name = spec.name, .head = spec.head, .frozen = spec.frozen}};
  if (get_model_traits(spec.name).is_multimodal) config.model.encoder = spec.encoder;
  check_model_config(config);
}

}  // namespace

const TaskDefinition& get_task(const Config& config) {
  for (const TaskDefinition& task : get_task_registry()) {
    if (task.objective == config.model.objective && (task.matches_config == nullptr || task.matches_config(config)))
      return task;
  }
  check_task_option_values(config);
  throw InputError("no task with model.objective '{}' accepts this config", config.model.objective);
}

const TaskDefinition& get_task(const ModelCard& card) {
  const std::vector<TaskDefinition>& tasks = get_task_registry();
  const auto task = std::ranges::find(tasks, card.task_name, &TaskDefinition::name);
  if (task == tasks.end()) throw InputError("model.json has the unknown task '{}'; update cxrsev", card.task_name);
  return *task;
}

void check_task_option_values(const Config& config) {
  // get_task() would also require model.name, which a sweep may set only in its grid.
  std::set<std::string> objectives;
  std::set<std::string> metrics{"auto"};
  for (const TaskDefinition& task : get_task_registry()) {
    objectives.insert(task.objective);
    metrics.insert(task.selection_metrics.begin(), task.selection_metrics.end());
  }
  const auto check_choice = [](const char* key, const std::string& value, const std::set<std::string>& choices) {
    if (!choices.contains(value))
      throw InputError("{} must be one of {}, not '{}'", key, join(Strings(choices.begin(), choices.end())), value);
  };
  check_choice("model.objective", config.model.objective, objectives);
  check_choice("train.select_by", config.train.select_by, metrics);
}

Config resolve_config(Config config) {
  check_model_config(config);
  const TaskDefinition& task = get_task(config);
  check_prediction_type_options(config, task);
  if (task.resolve_config != nullptr) task.resolve_config(config);

  std::string& metric = config.train.select_by;
  if (metric == "auto") metric = task.get_primary_metric();
  if (!contains(task.selection_metrics, metric))
    throw InputError("for the {} task, train.select_by must be one of {}, not '{}'", task.name,
                     join(task.selection_metrics), metric);

  if (create_model_spec(config, 0).frozen) {
    if (config.train.token_drop > 0 || config.train.start_scale < 1)
      throw InputError(
          "train.token_drop and train.start_scale are incompatible with a frozen encoder, whose features are computed "
          "once per image");
    config.augment = {.crop_min_area = 1, .flip = false, .rotation = 0};
  }
  return config;
}

bool is_evidential(const Config& config) {
  return get_task(config).prediction_type == prediction_types::regression &&
         config.model.evidential.value_or(get_model_traits(config.model.name).is_multimodal);
}

bool have_comparable_metrics(const Config& config, const Config& other) {
  if (get_task(config).prediction_type != get_task(other).prediction_type) return false;
  return config.train.select_by != "loss" ||
         (get_task(config).name == get_task(other).name && is_evidential(config) == is_evidential(other));
}

ModelCard load_model_card(const RunDirectory& run) {
  ModelCard card = run.read_model_card();
  check_model_spec(card.spec);
  const TaskDefinition& task = get_task(card);
  if (task.check_model_card != nullptr) task.check_model_card(card, run.model_card_file());
  if (const int expected_count = task.count_outputs(card); card.spec.output_count != expected_count) {
    throw InputError("{} is corrupt: architecture.outputs is {}, expected {} for {} classes and {} targets",
                     run.model_card_file().string(), card.spec.output_count, expected_count, card.classes.size(),
                     card.targets.size());
  }
  return card;
}

}  // namespace cxrsev
