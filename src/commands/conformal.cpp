#include "cxrsev/commands/conformal.hpp"

#include <algorithm>

#include "cxrsev/core/error.hpp"
#include "cxrsev/core/log.hpp"
#include "cxrsev/formats/tables/csv.hpp"
#include "cxrsev/formats/tables/splits.hpp"
#include "cxrsev/pipeline/evaluation/held_out_predictions.hpp"
#include "cxrsev/pipeline/evaluation/labeled_predictions.hpp"
#include "cxrsev/pipeline/model_artifact.hpp"
#include "cxrsev/pipeline/outputs.hpp"
#include "cxrsev/stats/conformal.hpp"

namespace cxrsev {
namespace {

Predictions load_calibration_predictions(const Table& table, const Strings& classes, const std::string& class_order) {
  require_validation_rows(table, "; pass a run or its validation predictions as --calibrate");
  if (!std::ranges::is_permutation(list_probability_classes(table), classes)) {
    throw InputError("{} must have the same p_CLASS columns as the predictions: expected the classes {}, but got {}",
                     table.file(), join(classes), join(list_probability_classes(table)));
  }
  // A prediction set does not depend on which of two classes is the positive one.
  return load_table_predictions(table,
                                {.positive_class = classes.size() == 2 ? classes[1] : "", .class_order = class_order})
      .predictions;
}

void warn_about_rare_classes(const ConformalClassifier& classifier, const Strings& classes, double coverage) {
  for (size_t c = 0; c < classes.size(); ++c) {
    if (classifier.is_always_included(c))
      log_warning("every set contains {}: there are too few validation images to calibrate a coverage of {}",
                  classes[c], coverage);
  }
}

void evaluate_held_out_sets(const std::vector<PredictionSet>& sets, const Strings& excluded_ids,
                            const BootstrapOptions& bootstrap, ConformalResult& result) {
  const Table& table = result.predictions;
  const auto excluded_row_by_id = build_row_index(excluded_ids);
  const Strings& ids = table.get_column(columns::id);
  const Strings labels = table.get_column_or_blank(columns::label);
  const std::vector<Split> splits = read_splits(table);
  RowIndices rows;
  std::vector<PredictionSet> evaluated_sets;
  std::vector<int> targets;
  const LeakageReport leakage = find_leakage(table);
  const auto is_outside_train = [&](size_t row) { return splits[row] != Split::train; };
  if (const auto leaked_count = std::ranges::count_if(leakage.leaked_rows, is_outside_train); leaked_count > 0)
    log_warning("{} images outside the train split were used in training, and are not evaluated", leaked_count);
  for (const size_t row : leakage.held_out_rows) {
    if (labels[row].empty() || splits[row] == Split::train || excluded_row_by_id.contains(ids[row])) continue;
    const auto class_index = find_index(result.classes, labels[row]);
    if (!class_index) {
      log_warning("the sets are not evaluated, since the label '{}' is not one of the classes", labels[row]);
      return;
    }
    rows.push_back(row);
    evaluated_sets.push_back(sets[row]);
    targets.push_back(static_cast<int>(*class_index));
  }
  if (rows.empty()) return;
  const Table evaluated_rows = table.select_rows(rows);
  result.evaluated_image_count = rows.size();
  result.split = get_split_name(evaluated_rows);
  result.metrics = compute_prediction_set_metrics(evaluated_sets, targets,
                                                  evaluated_rows.get_column_or_blank(columns::patient), bootstrap);
}

}  // namespace

std::vector<OutputSpec> list_conformal_outputs(const ConformalOptions& options) {
  return {describe_table_output(options.output_file, TableKind::conformal_sets)};
}

ConformalResult run_conformal(const ConformalOptions& options) {
  if (!(options.coverage > 0) || options.coverage >= 1)
    throw InputError("--coverage must be between 0 and 1, but got {}", options.coverage);
  const PredictionSource source(options.predictions_file);
  if (source.get_model() != nullptr)
    throw InputError("{} is a model, expected a predictions table; create one with predict or evaluate --out",
                     source.path().string());
  std::optional<PredictionSource> calibration_source;
  if (!options.calibration_path.empty()) calibration_source.emplace(options.calibration_path);
  const ModelArtifact* model = calibration_source ? calibration_source->get_model() : nullptr;
  if (model != nullptr) require_classifier(*model);
  ConformalResult result{.predictions = source.read_table()};
  Table& table = result.predictions;
  const Strings table_classes = list_probability_classes(table);
  if (table_classes.size() < 2) throw InputError("{} needs a p_CLASS column for each class", table.file());
  const Predictions calibration = load_calibration_predictions(
      calibration_source ? calibration_source->read_table() : table, table_classes, options.class_order);
  if (calibration_source) {
    check_same_model(calibration_source->get_reference(), source.get_reference(),
                     "the coverage guarantee applies only to the model that was calibrated");
  }
  const Strings& classes = result.classes = calibration.classes;
  result.calibration_image_count = calibration.table.size();

  const ConformalClassifier classifier(calibration.cases, options.coverage, options.per_class);
  warn_about_rare_classes(classifier, classes, options.coverage);
  const Probabilities probabilities = read_probabilities(table, classes);
  std::vector<PredictionSet> sets;
  Strings set_cells;
  Strings decisions;
  for (size_t row = 0; row < table.size(); ++row) {
    const PredictionSet& set = sets.emplace_back(classifier.predict_set(probabilities.get_row(row)));
    Strings members;
    for (size_t c = 0; c < classes.size(); ++c) {
      if (set[c]) members.push_back(classes[c]);
    }
    set_cells.push_back(join(list_distinct_labels(members), "|"));
    decisions.push_back(members.size() == 1 ? members.front() : uncertain_label);
  }
  table.set_column(columns::decision, std::move(decisions));
  table.set_column("set", std::move(set_cells));
  const Table excluded_rows = model != nullptr ? model->runs.front().read_cohort() : calibration.table;
  evaluate_held_out_sets(sets, excluded_rows.get_column(columns::id), options.bootstrap, result);
  write_csv(options.output_file, table);
  return result;
}

}  // namespace cxrsev
