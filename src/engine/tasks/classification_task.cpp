// Defines the classification task: cross-entropy over the classes that data.classes or the manifest's labels name.
#include <ATen/ATen.h>

#include "cxrsev/core/error.hpp"
#include "cxrsev/core/log.hpp"
#include "cxrsev/engine/tasks/objective.hpp"
#include "cxrsev/formats/tables/label_map.hpp"
#include "cxrsev/formats/tables/manifest.hpp"
#include "cxrsev/formats/tables/predictions.hpp"
#include "task_registry.hpp"

namespace cxrsev {
namespace {

Probabilities logits_to_class_probabilities(const at::Tensor& logits) {
  const at::Tensor values = at::softmax(logits.to(at::kDouble), 1).contiguous();
  const auto* value_data = values.const_data_ptr<double>();
  return {.class_count = static_cast<size_t>(values.size(1)), .values = {value_data, value_data + values.numel()}};
}

class ClassificationObjective : public Objective {
 public:
  explicit ClassificationObjective(const ModelCard& card)
      : class_names_(get_class_names(card.classes)),
        positive_class_index_(find_index(class_names_, card.positive_class)) {}

  at::Tensor build_targets(const Table& rows) const override {
    std::vector<int64_t> class_indices;
    for (const std::string& label : rows.get_column(columns::label)) {
      const auto class_index = find_index(class_names_, label);
      if (!class_index) throw Failure("unknown label '{}', expected one of the classes {}", label, join(class_names_));
      class_indices.push_back(static_cast<int64_t>(*class_index));
    }
    return at::tensor(class_indices, at::kLong);
  }

  at::Tensor compute_losses(const at::Tensor& outputs, const at::Tensor& targets,
                            const at::Tensor& /*target_mask*/) const override {
    return at::cross_entropy_loss(outputs, targets, {}, at::Reduction::None);
  }

  std::vector<Metric> compute_metrics(const at::Tensor& outputs, const at::Tensor& targets) const override {
    const auto* target_data = targets.const_data_ptr<int64_t>();
    const Probabilities probabilities = logits_to_class_probabilities(outputs);
    const ClassifiedCases cases{.class_count = static_cast<int>(class_names_.size()),
                                .targets = {target_data, target_data + targets.numel()},
                                .predicted = probabilities.argmax(),
                                .probabilities = probabilities,
                                .positive_class = positive_class_index_};
    std::vector<Metric> metrics = ClassificationEvaluator(cases).compute_metrics();
    const ConfusionMatrix confusion(cases);
    for (int c = 0; c < cases.class_count; ++c) {
      metrics.push_back({"precision_" + class_names_[c], confusion.precision(c)});
      metrics.push_back({"recall_" + class_names_[c], confusion.recall(c)});
      metrics.push_back({"f1_" + class_names_[c], confusion.f1(c)});
      for (int predicted_class = 0; predicted_class < cases.class_count; ++predicted_class) {
        metrics.push_back({fmt::format("count_{}_as_{}", class_names_[c], class_names_[predicted_class]),
                           confusion.get_count(c, predicted_class)});
      }
    }
    return metrics;
  }

  Table build_predictions_table(const Table& rows, const at::Tensor& outputs) const override {
    return cxrsev::build_predictions_table(rows, class_names_, logits_to_class_probabilities(outputs));
  }

 private:
  Strings class_names_;
  std::optional<int> positive_class_index_;
};

Table prepare_classification_targets(const DataConfig& config, const Table& manifest, TrainingData& data) {
  if (!manifest.has_column(columns::label)) {
    throw InputError("{} has no 'label' column; for regression, set data.targets to columns among: {}", manifest.file(),
                     join_truncated(manifest.column_names()));
  }
  const Strings labels = list_distinct_labels(manifest.get_column(columns::label));
  data.classes = config.classes;
  if (data.classes.empty()) {
    for (const std::string& label : labels) data.classes.push_back({.name = label, .labels = {label}});
  }
  const Strings class_names = get_class_names(data.classes);
  if (class_names.size() < 2 || class_names.size() > max_trained_class_count) {
    throw InputError("training requires 2 to {} classes, but {} has {}: {}", max_trained_class_count, manifest.file(),
                     class_names.size(), join_truncated(class_names));
  }
  data.excluded_labels = labels;
  for (const ClassDefinition& definition : data.classes) {
    for (const std::string& label : definition.labels) {
      if (std::erase(data.excluded_labels, label) > 0) continue;
      throw InputError("data.classes names the label '{}', which is not among the labels of {}: {}", label,
                       manifest.file(), join_truncated(labels));
    }
  }
  if (!data.excluded_labels.empty())
    log_info("excluded labels, which belong to no class: {}", join_truncated(data.excluded_labels));
  data.positive_class = resolve_positive_class(class_names, config.positive);
  return apply_label_map(select_train_and_val_rows(manifest), create_label_map(data.classes, data.excluded_labels));
}

std::unique_ptr<Objective> create_classification_objective(const ModelCard& card, const TrainConfig& /*config*/) {
  return std::make_unique<ClassificationObjective>(card);
}

}  // namespace

TaskDefinition create_classification_task() {
  return {.name = "classification",
          .prediction_type = prediction_types::classes,
          .selection_metrics = {"accuracy", "balanced_accuracy", "macro_f1", "auroc", "loss"},
          .prepare_targets = prepare_classification_targets,
          .count_outputs = [](const ModelCard& card) { return static_cast<int>(card.classes.size()); },
          .create_objective = create_classification_objective};
}

}  // namespace cxrsev
