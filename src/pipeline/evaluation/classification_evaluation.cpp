#include "classification_evaluation.hpp"

#include "cxrsev/core/error.hpp"
#include "cxrsev/core/log.hpp"

namespace cxrsev {
namespace {

Predictions load_internal_predictions(const PredictionSource& external_source, const EvaluateOptions& options,
                                      const Runtime& runtime) {
  const PredictionSource internal_source(options.internal_source_path);
  check_same_model(internal_source.get_reference(), external_source.get_reference(),
                   "the generalization gap requires the same model");
  const HeldOutOptions& held_out = options.evaluation_data.held_out;
  const bool has_test_split =
      internal_source.get_model() != nullptr || has_split(internal_source.read_table(), Split::test);
  EvaluationDataOptions internal_options{.held_out = {.split = has_test_split ? "test" : "",
                                                      .exclude_training_overlap = held_out.exclude_training_overlap,
                                                      .skip_unreadable = held_out.skip_unreadable},
                                         .positive_class = options.evaluation_data.positive_class};
  if (internal_options.positive_class.empty() && external_source.get_model() != nullptr)
    internal_options.positive_class = external_source.get_model()->card.positive_class;
  return load_predictions(internal_source, internal_options, runtime).predictions;
}

void apply_decision_threshold(Predictions& predictions, double threshold) {
  ClassifiedCases& cases = predictions.cases;
  if (!(threshold >= 0) || threshold > 1) throw InputError("--threshold must be from 0 to 1, not {}", threshold);
  if (!cases.positive_class || cases.probabilities.get_row_count() == 0)
    throw InputError("--threshold requires probabilities of two classes");
  Strings decisions;
  for (size_t row = 0; row < cases.targets.size(); ++row) {
    cases.predicted[row] = cases.probabilities.get_row(row)[*cases.positive_class] >= threshold
                               ? *cases.positive_class
                               : 1 - *cases.positive_class;
    decisions.push_back(predictions.classes[cases.predicted[row]]);
  }
  predictions.table.set_column(columns::decision, std::move(decisions));
}

void add_threshold_analysis(const ClassifiedCases& cases, ClassificationEvaluation& evaluation) {
  if (!cases.positive_class || cases.probabilities.get_row_count() == 0) return;
  const std::vector<OperatingPoint> points = compute_operating_points(cases, *cases.positive_class);
  for (int step = 1; step < 20; ++step)
    evaluation.operating_points.push_back(find_operating_point(points, step / 20.0));
  if (evaluation.split == "val") evaluation.youden_threshold = find_youden_threshold(points);
}

}  // namespace

EvaluateResult evaluate_classification(const PredictionSource& source, const EvaluateOptions& options,
                                       const Runtime& runtime) {
  std::optional<Predictions> internal_predictions;
  if (!options.internal_source_path.empty()) internal_predictions = load_internal_predictions(source, options, runtime);
  EvaluationDataOptions data_options = options.evaluation_data;
  data_options.require_mapped_labels = true;
  LoadedPredictions source_predictions = load_predictions(source, data_options, runtime);
  Predictions& predictions = source_predictions.predictions;
  if (options.threshold) apply_decision_threshold(predictions, *options.threshold);
  ClassificationEvaluation evaluation{
      .split = predictions.split,
      .classes = predictions.classes,
      .positive_class = predictions.get_positive_class_name(),
      .excluded_count = source_predictions.excluded_count,
      .skipped_count = source_predictions.skipped_count,
      .threshold = options.threshold,
      .overall = compute_classification_metrics(predictions.cases, predictions.get_patient_ids(), options.bootstrap),
      .subgroups = compute_subgroup_metrics(predictions, options.bootstrap),
      .area_metrics = compute_area_metrics(predictions, options.bootstrap)};
  add_threshold_analysis(predictions.cases, evaluation);
  if (const Estimate* auroc = find_estimate(evaluation.overall.metrics, "auroc");
      auroc != nullptr && (auroc->interval.high < 0.5 || auroc->value == 0)) {
    log_warning(
        "the AUROC is {:.2f}, which is worse than chance; the classes' labels or p_CLASS columns may be swapped",
        auroc->value);
  }
  if (internal_predictions) {
    if (options.threshold) apply_decision_threshold(*internal_predictions, *options.threshold);
    if (contains({"train", "val"}, internal_predictions->split))
      log_warning("the internal metrics are from the {} split, which biases them optimistically and widens the gap",
                  internal_predictions->split);
    evaluation.generalization_gap = compute_generalization_gap(*internal_predictions, predictions, options.bootstrap);
  }

  return {.json = classification_evaluation_to_json(evaluation),
          .tables = build_classification_tables(evaluation),
          .predictions = predictions.table,
          .internal_predictions =
              internal_predictions ? std::optional(std::move(internal_predictions->table)) : std::nullopt,
          .headline = format_classification_headline(evaluation),
          .skipped_count = evaluation.skipped_count,
          .summary = build_classification_summary(evaluation),
          .provenance = get_provenance(predictions.table, source_predictions.manifest_changes)};
}

}  // namespace cxrsev
