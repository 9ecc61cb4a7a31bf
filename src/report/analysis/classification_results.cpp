#include "classification_results.hpp"

#include <algorithm>

#include "cxrsev/core/error.hpp"
#include "cxrsev/formats/tables/manifest.hpp"
#include "cxrsev/pipeline/evaluation/labeled_predictions.hpp"
#include "stored_predictions.hpp"

namespace cxrsev {
namespace {

// The manifest rows that belong to a model's task, with each label replaced by the model's class.
struct TaskManifestRows {
  Table evaluated_rows;  // in the order of the predictions
  Table training_rows;
};

// Returns nullopt unless `manifest` lists every predicted image and each of its labels maps to exactly one class.
std::optional<TaskManifestRows> select_task_rows(const Predictions& predictions, const Table& manifest) {
  const auto row_by_id = build_row_index(manifest.get_column(columns::id));
  const Strings& labels = manifest.get_column(columns::label);
  const Strings& ids = predictions.table.get_column(columns::id);
  const Strings& classes = predictions.table.get_column(columns::label);
  std::map<std::string, std::string> class_by_label;
  RowIndices evaluated_indices;
  for (size_t i = 0; i < ids.size(); ++i) {
    const auto entry = row_by_id.find(ids[i]);
    if (entry == row_by_id.end()) return std::nullopt;
    const size_t row = entry->second;
    if (class_by_label.try_emplace(labels[row], classes[i]).first->second != classes[i]) return std::nullopt;
    evaluated_indices.push_back(row);
  }
  const std::vector<Split> splits = read_splits(manifest);
  RowIndices training_indices;
  Strings training_classes;
  for (size_t row = 0; row < splits.size(); ++row) {
    if (splits[row] != Split::train || !class_by_label.contains(labels[row])) continue;
    training_indices.push_back(row);
    training_classes.push_back(class_by_label[labels[row]]);
  }
  TaskManifestRows task_rows{manifest.select_rows(evaluated_indices), manifest.select_rows(training_indices)};
  task_rows.evaluated_rows.set_column(columns::label, classes);
  task_rows.training_rows.set_column(columns::label, training_classes);
  return task_rows;
}

// Returns whether a manifest with splits lists every predicted image, but no manifest agrees with the predictions'
// labels.
bool has_manifest_label_mismatch(const Predictions& predictions, const std::vector<Table>& manifests) {
  bool are_all_images_listed = false;
  for (const Table& manifest : manifests) {
    if (select_task_rows(predictions, manifest)) return false;
    const auto row_by_id = build_row_index(manifest.get_column(columns::id));
    are_all_images_listed =
        are_all_images_listed || (manifest.has_column(columns::split) &&
                                  std::ranges::all_of(predictions.table.get_column(columns::id),
                                                      [&](const std::string& id) { return row_by_id.contains(id); }));
  }
  return are_all_images_listed;
}

bool has_train_or_validation_rows(const Table& rows) {
  return has_split(rows, Split::train) || has_split(rows, Split::val);
}

struct ManifestMatch {
  TaskManifestRows task_rows;
  bool has_training_overlap = false;
};

// Returns the rows of the first manifest that matches `predictions`. A directory may hold several splits of one cohort,
// as after cross-validation. If test predictions overlap the first match's train or val split, the other manifests
// are searched for test splits that cover the images.
std::optional<ManifestMatch> find_manifest_match(const Predictions& predictions, const std::vector<Table>& manifests) {
  std::optional<ManifestMatch> first_match;
  std::vector<bool> is_test_image(predictions.table.size());
  for (const Table& manifest : manifests) {
    const auto task_rows = select_task_rows(predictions, manifest);
    if (!task_rows) continue;
    const bool has_overlap = has_train_or_validation_rows(task_rows->evaluated_rows);
    if (!first_match && (!has_overlap || predictions.split != "test")) return ManifestMatch{*task_rows, has_overlap};
    if (get_split_name(task_rows->evaluated_rows) == "test") return ManifestMatch{*task_rows};
    if (!first_match) first_match = {*task_rows, has_overlap};
    const std::vector<Split> splits = read_splits(task_rows->evaluated_rows);
    for (size_t row = 0; row < splits.size(); ++row)
      is_test_image[row] = is_test_image[row] || splits[row] == Split::test;
  }
  // The predictions are pooled test folds. No single training split applies to them, so no baseline can be fitted.
  if (first_match && std::ranges::count(is_test_image, false) == 0)
    return ManifestMatch{{first_match->task_rows.evaluated_rows, first_match->task_rows.training_rows.select_rows({})}};
  return first_match;
}

EvaluatedModel evaluate_model_for_report(Predictions predictions, bool is_reported_in_detail,
                                         const std::vector<Table>& manifests, const BootstrapOptions& bootstrap) {
  EvaluatedModel model{.is_reported_in_detail = is_reported_in_detail,
                       .has_training_overlap = has_train_or_validation_rows(predictions.table)};
  if (const auto match = find_manifest_match(predictions, manifests)) {
    const auto& [evaluated_rows, training_rows] = match->task_rows;
    for (const char* column : {columns::patient, columns::sex, columns::age, columns::view}) {
      if (!predictions.table.has_column(column) && evaluated_rows.has_column(column))
        predictions.table.set_column(column, evaluated_rows.get_column(column));
    }
    model.has_training_overlap = model.has_training_overlap || match->has_training_overlap;
    model.baselines = find_shortcuts(training_rows, evaluated_rows, bootstrap);
  }
  model.classification_metrics =
      compute_classification_metrics(predictions.cases, predictions.get_patient_ids(), bootstrap);
  model.area_metrics = compute_area_metrics(predictions, bootstrap);
  if (is_reported_in_detail) model.subgroups = compute_subgroup_metrics(predictions, bootstrap);
  model.predictions = std::move(predictions);
  return model;
}

void set_run_name_and_gap(const StoredPredictions& stored, const BootstrapOptions& bootstrap, EvaluatedModel& model) {
  model.run_name = stored.run_name;
  if (!stored.internal_predictions) return;
  const Predictions internal_predictions =
      load_table_predictions(*stored.internal_predictions, {.positive_class = stored.positive_class}).predictions;
  model.generalization_gap = compute_generalization_gap(internal_predictions, model.predictions, bootstrap);
}

std::vector<Predictions> load_predictions_by_split(const StoredPredictions& stored,
                                                   const std::string& default_positive_class, Strings& warnings) {
  const bool uses_default_positive_class =
      stored.positive_class.empty() && stored.accepts_positive_class(default_positive_class);

  std::vector<Predictions> split_predictions;
  for (const std::string& split : list_reported_splits(stored.table)) {
    LoadedPredictions load_result = load_table_predictions(
        stored.table, {.held_out = {.split = split},
                       .positive_class = uses_default_positive_class ? default_positive_class : stored.positive_class});
    if (load_result.excluded_count > 0)
      load_result.warnings.push_back(fmt::format("{} rows have no label and are excluded", load_result.excluded_count));
    for (const std::string& warning : load_result.warnings)
      warnings.push_back(fmt::format("{} ({}): {}.", stored.name, split, warning));
    split_predictions.emplace_back(std::move(load_result.predictions)).name = stored.name;
  }
  return split_predictions;
}

}  // namespace

std::vector<EvaluatedModel> evaluate_stored_predictions(const ResultsDirectory& results,
                                                        const ReportContentOptions& options, Strings& warnings) {
  const bool has_only_run_validations =
      std::ranges::all_of(results.classification_predictions, &StoredPredictions::is_run_validation);
  std::vector<EvaluatedModel> models;
  for (const StoredPredictions& stored : results.classification_predictions) {
    try {
      for (Predictions& predictions : load_predictions_by_split(stored, options.positive_class, warnings)) {
        if (has_manifest_label_mismatch(predictions, results.manifests))
          warnings.push_back(
              fmt::format("{} ({}): its labels differ from the manifest's.", stored.name, predictions.split));
        models.push_back(evaluate_model_for_report(std::move(predictions),
                                                   has_only_run_validations || !stored.is_run_validation,
                                                   results.manifests, options.bootstrap));
        set_run_name_and_gap(stored, options.bootstrap, models.back());
      }
    } catch (const InputError& error) {
      warnings.push_back(warn_table_excluded(stored, error.what()));
    }
  }
  std::ranges::stable_partition(models, [](const EvaluatedModel& model) { return model.predictions.split == "test"; });
  return models;
}

}  // namespace cxrsev
