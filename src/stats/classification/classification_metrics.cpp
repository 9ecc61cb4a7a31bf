#include "cxrsev/stats/classification_metrics.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "cxrsev/formats/tables/manifest.hpp"
#include "cxrsev/formats/tables/regression_predictions.hpp"
#include "cxrsev/stats/regression.hpp"

namespace cxrsev {
namespace {

// A metric of 1 is the same in every resample, so its percentile interval has zero width. This function replaces it
// with the Wilson interval of a perfect recall in the smallest class.
void widen_perfect_metric_intervals(std::vector<Estimate>& estimates, double min_class_patient_count) {
  for (Estimate& estimate : estimates) {
    if (estimate.value != 1 || estimate.interval.low != 1) continue;
    estimate.interval = compute_wilson_interval(1, min_class_patient_count);
    estimate.method = "wilson";
  }
}

// Recomputes the Wilson intervals of `metric_names`, whose denominator is one class of `row_classes`, counting each
// patient with an image of that class once. estimate_metrics() would count only the fraction of the patient's images in
// that class.
void recompute_wilson_intervals_by_class(const ClassificationEvaluator& evaluator, const std::vector<int>& row_classes,
                                         Strings patients, const Strings& metric_names,
                                         std::vector<Estimate>& estimates) {
  const auto needs_recompute = [&](const Estimate& estimate) {
    return estimate.method == "wilson" && contains(metric_names, estimate.name);
  };
  if (std::ranges::none_of(estimates, needs_recompute)) return;
  for (size_t row = 0; row < patients.size(); ++row) {
    if (!patients[row].empty()) patients[row] += '/' + std::to_string(row_classes[row]);
  }
  const std::vector<Metric> patient_weighted_metrics =
      evaluator.compute_detailed_metrics(get_patient_weights(patients));
  for (size_t i = 0; i < estimates.size(); ++i) {
    if (needs_recompute(estimates[i]))
      estimates[i].interval = compute_wilson_interval(estimates[i].value, patient_weighted_metrics[i].denominator);
  }
}

double count_smallest_class_patients(const ClassifiedCases& cases, const Strings& patients) {
  std::map<int, Strings> patients_by_class;
  for (size_t row = 0; row < patients.size(); ++row) patients_by_class[cases.targets[row]].push_back(patients[row]);
  size_t min_count = patients.size();
  for (const auto& [label, class_patients] : patients_by_class)
    min_count = std::min(min_count, group_rows(class_patients).group_count);
  return static_cast<double>(min_count);
}

// A recall of 0 or 1 is the same in every resample, so the bootstrap of a mean recall omits that class's variance. In
// that case, combines the per-class intervals by Zou's method of variance estimates recovery (MOVER).
void combine_recall_intervals(ClassificationMetrics& result) {
  double lower_width = 0;
  double upper_width = 0;
  double class_count = 0;
  bool has_extreme_recall = false;
  for (const auto& class_metrics : result.per_class_metrics) {
    const Estimate& recall = *find_estimate(class_metrics, "recall");
    if (std::isnan(recall.value)) continue;
    has_extreme_recall = has_extreme_recall || recall.value == 0 || recall.value == 1;
    lower_width = std::hypot(lower_width, recall.value - recall.interval.low);
    upper_width = std::hypot(upper_width, recall.interval.high - recall.value);
    ++class_count;
  }
  const double mean_recall = find_estimate(result.metrics, "balanced_accuracy")->value;
  for (Estimate& estimate : result.metrics) {
    if (!has_extreme_recall || !contains({"balanced_accuracy", "macro_recall"}, estimate.name)) continue;
    // The denominator of macro recall also includes classes that are predicted but absent from the targets.
    const double scale = mean_recall > 0 ? estimate.value / mean_recall / class_count : 1 / class_count;
    estimate.interval = {estimate.value - scale * lower_width, estimate.value + scale * upper_width};
    estimate.method = "combined recalls";
  }
}

}  // namespace

std::optional<int> Predictions::find_normal_class_index() const {
  const auto match = std::ranges::find(classes, normal_label, to_lower);
  return match == classes.end() ? std::nullopt : std::optional<int>(match - classes.begin());
}

bool has_few_patients(const Strings& patients) {
  const RowGroups groups = group_rows(patients);
  if (groups.group_count == patients.size()) return false;
  std::vector<size_t> image_counts(groups.group_count);
  for (const size_t group : groups.group_indices) ++image_counts[group];
  return groups.group_count < 20 || std::ranges::max(image_counts) > patients.size() / 4;
}

ClassificationMetrics compute_classification_metrics(const ClassifiedCases& cases, const Strings& patients,
                                                     const BootstrapOptions& options) {
  ClassificationMetrics result{
      .image_count = cases.targets.size(),
      .patient_count = group_rows(patients).group_count,
      .uncertain_count = static_cast<size_t>(std::ranges::count(cases.predicted, cases.class_count)),
      .resample_count = options.get_resample_count(cases.targets.size()),
      .per_class_metrics = std::vector<std::vector<Estimate>>(cases.class_count)};
  const ConfusionMatrix confusion(cases);
  for (int target_class = 0; target_class < cases.class_count; ++target_class) {
    auto& row = result.confusion_matrix.emplace_back();
    for (int predicted_class = 0; predicted_class < cases.class_count + (result.uncertain_count > 0 ? 1 : 0);
         ++predicted_class) {
      row.push_back(static_cast<size_t>(confusion.get_count(target_class, predicted_class)));
    }
  }

  const ClassificationEvaluator evaluator(cases);
  std::vector<Estimate> estimates = estimate_metrics(
      [&](std::span<const float> weights) { return evaluator.compute_detailed_metrics(weights); }, patients, options);
  if (result.patient_count < result.image_count) {
    Strings recall_names{"recall", "sensitivity", "severe_sensitivity"};
    if (cases.class_count == 2) recall_names.emplace_back("specificity");
    recompute_wilson_intervals_by_class(evaluator, cases.targets, patients, recall_names, estimates);
    recompute_wilson_intervals_by_class(evaluator, cases.predicted, patients, {"precision", "ppv", "npv"}, estimates);
  }
  widen_perfect_metric_intervals(estimates, count_smallest_class_patients(cases, patients));
  for (Estimate& estimate : estimates) {
    auto& overall_metrics = estimate.scope == all_cases_scope ? result.metrics : result.non_abstained_metrics;
    (estimate.scope >= 0 ? result.per_class_metrics[estimate.scope] : overall_metrics).push_back(std::move(estimate));
  }
  combine_recall_intervals(result);
  return result;
}

std::vector<Estimate> compute_area_metrics(const Predictions& predictions, const BootstrapOptions& options) {
  if (!predictions.table.has_column(columns::area) || !predictions.table.has_column("area_pred")) return {};
  const OptionalNumbers areas = predictions.table.parse_numeric_column(columns::area);
  RowIndices opacity_rows;
  for (size_t row = 0; row < areas.size(); ++row) {
    if (areas[row] > 0) opacity_rows.push_back(row);
  }
  if (opacity_rows.empty()) return {};
  const Table rows = predictions.table.select_rows(opacity_rows);
  return estimate_metrics(std::bind_front(compute_regression_metrics, read_required_numbers(rows, columns::area),
                                          read_required_numbers(rows, "area_pred")),
                          rows.get_column_or_blank(columns::patient), options);
}

}  // namespace cxrsev
