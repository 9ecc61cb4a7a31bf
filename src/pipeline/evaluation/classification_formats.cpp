// Converts a classification evaluation to metrics.json and its CSV tables.
#include <array>

#include "classification_evaluation.hpp"
#include "cxrsev/pipeline/evaluation/estimate_formats.hpp"

namespace cxrsev {
namespace {

const Strings threshold_columns{"threshold", "sensitivity", "specificity", "ppv", "npv", "accuracy"};

std::array<double, 6> compute_threshold_metrics(const OperatingPoint& point) {
  return {point.threshold, point.sensitivity(), point.specificity(), point.ppv(), point.npv(), point.accuracy()};
}

Json optional_number_to_json(const std::optional<double>& value) { return value ? Json(*value) : Json(); }

}  // namespace

Json classification_evaluation_to_json(const ClassificationEvaluation& evaluation) {
  const ClassificationMetrics& overall = evaluation.overall;
  Json document{{"split", evaluation.split},
                {"images", overall.image_count},
                {"left_out", evaluation.excluded_count},
                {"skipped", evaluation.skipped_count},
                {"uncertain", overall.uncertain_count},
                {"classes", evaluation.classes},
                {"positive", evaluation.positive_class.empty() ? Json() : Json(evaluation.positive_class)},
                {"resamples", overall.resample_count},
                {"metrics", estimates_to_json(overall.metrics)},
                {"confusion", overall.confusion_matrix},
                {"decided", estimates_to_json(overall.non_abstained_metrics)},
                {"per_class", Json::object()},
                {"subgroups", Json::object()},
                {"threshold", optional_number_to_json(evaluation.threshold)},
                {"youden_threshold", optional_number_to_json(evaluation.youden_threshold)},
                {"thresholds", Json::array()}};
  for (size_t c = 0; c < overall.per_class_metrics.size(); ++c)
    document["per_class"][evaluation.classes[c]] = estimates_to_json(overall.per_class_metrics[c]);
  for (const auto& [column, value, subgroup_metrics] : evaluation.subgroups) {
    document["subgroups"][column][value] = {{"images", subgroup_metrics.image_count},
                                            {"metrics", estimates_to_json(subgroup_metrics.metrics)}};
  }
  for (const OperatingPoint& point : evaluation.operating_points) {
    Json& row = document["thresholds"].emplace_back();
    for (size_t i = 0; i < threshold_columns.size(); ++i)
      row[threshold_columns[i]] = compute_threshold_metrics(point)[i];
  }
  if (!evaluation.area_metrics.empty()) document["area"] = estimates_to_json(evaluation.area_metrics);
  if (const auto& gap = evaluation.generalization_gap) {
    document["internal"] = {{"split", gap->internal_split},
                            {"images", gap->internal_image_count},
                            {"metrics", estimates_to_json(gap->internal_metrics)}};
    document["gap"] = estimates_to_json(gap->differences);
  }
  return document;
}

EvaluationTables build_classification_tables(const ClassificationEvaluation& evaluation) {
  const ClassificationMetrics& overall = evaluation.overall;
  Table metrics = create_estimates_table({});
  append_estimate_rows(metrics, {}, overall.metrics, evaluation.split);
  Table non_abstained = create_estimates_table({});
  append_estimate_rows(non_abstained, {}, overall.non_abstained_metrics, evaluation.split);
  Table per_class = create_estimates_table({"class"});
  for (size_t c = 0; c < overall.per_class_metrics.size(); ++c)
    append_estimate_rows(per_class, {evaluation.classes[c]}, overall.per_class_metrics[c], evaluation.split);
  Table subgroups = create_estimates_table({"by", "subgroup", "images"});
  for (const auto& [column, value, subgroup_metrics] : evaluation.subgroups) {
    append_estimate_rows(subgroups, {column, value, std::to_string(subgroup_metrics.image_count)},
                         subgroup_metrics.metrics, evaluation.split);
  }
  Table thresholds(threshold_columns);
  for (const OperatingPoint& point : evaluation.operating_points) {
    Strings cells;
    for (const double metric_value : compute_threshold_metrics(point)) cells.push_back(format_number(metric_value));
    thresholds.add_row(std::move(cells));
  }
  Table gap = create_estimates_table({});
  if (evaluation.generalization_gap)
    append_estimate_rows(gap, {}, evaluation.generalization_gap->differences, evaluation.split);
  Table area = create_estimates_table({});
  append_estimate_rows(area, {}, evaluation.area_metrics, evaluation.split);
  return {{"metrics.csv", metrics},
          {"metrics-area.csv", area},
          {"metrics-gap.csv", gap},
          {"confusion.csv", build_confusion_table(evaluation)},
          {"metrics-decided.csv", non_abstained},
          {"metrics-by-class.csv", per_class},
          {"metrics-by-subgroup.csv", subgroups},
          {"metrics-by-threshold.csv", thresholds}};
}

Table build_confusion_table(const ClassificationEvaluation& evaluation) {
  Strings names{"true \\ decided"};
  names.insert(names.end(), evaluation.classes.begin(), evaluation.classes.end());
  if (evaluation.overall.uncertain_count > 0) names.push_back(uncertain_label);
  Table table(names);
  for (size_t true_class = 0; true_class < evaluation.classes.size(); ++true_class) {
    Strings cells{evaluation.classes[true_class]};
    for (const size_t count : evaluation.overall.confusion_matrix[true_class]) cells.push_back(std::to_string(count));
    table.add_row(std::move(cells));
  }
  return table;
}

}  // namespace cxrsev
