#include "cxrsev/pipeline/evaluation/regression_evaluation.hpp"

#include "cxrsev/core/error.hpp"
#include "cxrsev/core/log.hpp"
#include "cxrsev/pipeline/evaluation/estimate_formats.hpp"
#include "cxrsev/stats/regression.hpp"

namespace cxrsev {
namespace {

void reject_classification_options(const EvaluateOptions& options) {
  const EvaluationDataOptions& data_options = options.evaluation_data;
  if (options.threshold || !options.internal_source_path.empty() || !data_options.label_mappings.empty() ||
      !data_options.positive_class.empty() || !data_options.class_order.empty())
    throw InputError(
        "--threshold, --internal, --map, --positive and --order require predicted classes, which {} does not have",
        options.source_path.string());
}

Table build_coverage_summary_table(const std::vector<IntervalCoverage>& coverage) {
  Table table({"interval", "uncalibrated coverage", "calibrated coverage", "calibrated width"});
  for (const auto& [level, estimates] : coverage) {
    Strings cells{fmt::format("{}%", 100 * level)};
    for (const char* name : {"as_given", "calibrated", "width"}) {
      const Estimate* estimate = find_estimate(estimates, name);
      cells.push_back(estimate == nullptr ? "" : format_estimate(*estimate));
    }
    table.add_row(cells);
  }
  return table;
}

ResultSummary build_regression_summary(const RegressionMetrics& evaluation) {
  ResultSummary summary;
  if (evaluation.targets.empty()) summary.push_back({"", build_estimates_summary_table(evaluation.metrics)});
  for (const TargetMetrics& target : evaluation.targets) {
    summary.push_back({fmt::format("\n{}:\n", target.estimates.target), build_estimates_summary_table(target.metrics)});
    if (!target.coverage.empty()) summary.push_back({"\n", build_coverage_summary_table(target.coverage)});
  }
  return summary;
}

Json regression_evaluation_to_json(const RegressionMetrics& evaluation, size_t excluded_count, size_t skipped_count,
                                   const BootstrapOptions& bootstrap) {
  Json document{{"split", evaluation.split},
                {"images", evaluation.table.size()},
                {"left_out", excluded_count},
                {"skipped", skipped_count},
                {"resamples", bootstrap.get_resample_count(evaluation.table.size())},
                {"metrics", estimates_to_json(evaluation.metrics)},
                {"targets", Json::object()}};
  for (const TargetMetrics& target : evaluation.targets) {
    Json& entry = document["targets"][target.estimates.target] = {{"metrics", estimates_to_json(target.metrics)},
                                                                  {"coverage", Json::object()},
                                                                  {"sparsification", Json::array()}};
    for (const auto& [level, estimates] : target.coverage)
      entry["coverage"][format_number(level)] = estimates_to_json(estimates);
    for (size_t step = 0; step < target.sparsification_curve.size(); ++step) {
      entry["sparsification"].push_back({{"removed", static_cast<double>(step) / Sparsification::step_count},
                                         {"mae", target.sparsification_curve[step]},
                                         {"oracle", target.oracle_curve[step]}});
    }
  }
  return document;
}

}  // namespace

EvaluationTables build_regression_tables(const RegressionMetrics& evaluation) {
  Table metrics = create_estimates_table({});
  Table target_metrics = create_estimates_table({"target"});
  Table coverage = create_estimates_table({"target", "level"});
  Table sparsification({"target", "removed", "mae", "oracle"});
  append_estimate_rows(metrics, {}, evaluation.metrics, evaluation.split);
  for (const TargetMetrics& target : evaluation.targets) {
    const std::string& name = target.estimates.target;
    append_estimate_rows(target_metrics, {name}, target.metrics, evaluation.split);
    for (const auto& [level, estimates] : target.coverage)
      append_estimate_rows(coverage, {name, format_number(level)}, estimates, evaluation.split);
    for (size_t step = 0; step < target.sparsification_curve.size(); ++step) {
      sparsification.add_row({name, format_number(static_cast<double>(step) / Sparsification::step_count),
                              format_number(target.sparsification_curve[step]),
                              format_number(target.oracle_curve[step])});
    }
  }
  return {{"metrics.csv", metrics},
          {"metrics-by-target.csv", target_metrics},
          {"coverage.csv", coverage},
          {"sparsification.csv", sparsification}};
}

RegressionContext create_regression_context(const ModelCard& card, const Table& validation_predictions) {
  RegressionContext context;
  for (const RegressionTarget& target : card.targets) context.training_means[target.name] = target.mean;
  if (!context.training_means.empty()) context.calibration_predictions = validation_predictions;
  return context;
}

RegressionMetrics evaluate_regression_table(const Table& table, const std::string& split, RegressionContext context,
                                            const BootstrapOptions& options, bool exclude_training_overlap) {
  const Strings targets = list_regression_targets(table.column_names());
  const Table rows = select_held_out_rows(select_rows_with_targets(select_split(table, split).table, targets),
                                          exclude_training_overlap);
  if (!context.calibration_predictions && get_split_name(rows) == "test" && has_split(table, Split::val))
    context.calibration_predictions = select_held_out_rows(
        select_rows_with_targets(select_split(table, "val").table, targets), exclude_training_overlap);
  // Intervals calibrated on the evaluated rows would reach their nominal coverage by construction.
  if (has_split(rows, Split::val)) context.calibration_predictions.reset();
  return evaluate_regression_predictions(rows, context, options);
}

EvaluateResult evaluate_numeric_predictions(
    const PredictionSource& source, const EvaluateOptions& options,
    const std::function<HeldOutPredictions(const ModelArtifact&)>& predict_with_model) {
  reject_classification_options(options);
  const HeldOutOptions& held_out = options.evaluation_data.held_out;
  const ModelArtifact* model = source.get_model();
  if (model == nullptr) check_options_for_table(source.read_table(), held_out);

  const HeldOutPredictions predictions =
      model != nullptr ? predict_with_model(*model) : HeldOutPredictions{.rows = source.read_table()};
  const std::string split = model != nullptr ? "all" : held_out.split;
  RegressionContext context;
  if (const auto source_model = source.find_source_model())
    context = create_regression_context(source_model->card, source_model->read_validation_predictions());
  const RegressionMetrics evaluation =
      evaluate_regression_table(predictions.rows, split, context, options.bootstrap, held_out.exclude_training_overlap);
  // A row is excluded if a target is blank or its image overlaps training.
  const size_t excluded_count =
      predictions.excluded_count + select_split(predictions.rows, split).table.size() - evaluation.table.size();
  for (const std::string& warning : collect_patient_warnings(evaluation.table, predictions.rows))
    log_warning("{}: {}", options.source_path.string(), warning);

  std::string headline = fmt::format("Split {}: {} images", evaluation.split, evaluation.table.size());
  if (excluded_count > 0) headline += fmt::format("; {} more are excluded", excluded_count);
  return {
      .json = regression_evaluation_to_json(evaluation, excluded_count, predictions.skipped_count, options.bootstrap),
      .tables = build_regression_tables(evaluation),
      .predictions = evaluation.table,
      .headline = headline,
      .skipped_count = predictions.skipped_count,
      .summary = build_regression_summary(evaluation),
      .provenance = get_provenance(predictions.rows, predictions.manifest_changes)};
}

}  // namespace cxrsev
