#include "cxrsev/stats/regression_metrics.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "cxrsev/core/error.hpp"
#include "cxrsev/formats/tables/manifest.hpp"
#include "cxrsev/stats/distribution.hpp"
#include "cxrsev/stats/regression.hpp"

namespace cxrsev {
namespace {

using DoubleVector = std::vector<double>;
using CaseWeights = std::span<const float>;

struct CoverageLevel {
  double probability;
  double z_score;
};
constexpr std::array<CoverageLevel, 4> nominal_coverage_levels{
    {{0.5, 0.6744897501960817}, {0.8, 1.2815515655446004}, {0.9, 1.6448536269514722}, {0.95, 1.959963984540054}}};

DoubleVector compute_absolute_errors(const Table& predictions, const std::string& target) {
  DoubleVector errors = read_required_numbers(predictions, target);
  std::ranges::transform(errors, read_required_numbers(predictions, target + "_pred"), errors.begin(),
                         [](double target_value, double estimate) { return std::abs(target_value - estimate); });
  return errors;
}

DoubleVector compute_standard_deviations(const RegressionEstimates& estimates) {
  DoubleVector standard_deviations;
  for (size_t row = 0; row < estimates.values.size(); ++row)
    standard_deviations.push_back(estimates.get_standard_deviation(row));
  return standard_deviations;
}

// Returns each absolute error divided by its predicted standard deviation.
DoubleVector compute_normalized_errors(const Table& predictions, const std::string& target) {
  DoubleVector normalized_errors = compute_absolute_errors(predictions, target);
  std::ranges::transform(normalized_errors, compute_standard_deviations(read_regression_estimates(predictions, target)),
                         normalized_errors.begin(), std::divides());
  return normalized_errors;
}

Metric compute_coverage_metric(const char* name, const DoubleVector& normalized_errors, double multiplier,
                               CaseWeights weights) {
  double covered_count = 0;
  double case_count = 0;
  for (size_t i = 0; i < normalized_errors.size(); ++i) {
    covered_count += normalized_errors[i] <= multiplier ? weights[i] : 0;
    case_count += weights[i];
  }
  return create_proportion_metric(name, covered_count, case_count);
}

void add_coverage_metrics(TargetMetrics& result, const Table& rows, const RegressionContext& context,
                          const BootstrapOptions& options) {
  const std::string& target = result.estimates.target;
  const DoubleVector normalized_errors = compute_normalized_errors(rows, target);
  const DoubleVector standard_deviations = compute_standard_deviations(result.estimates);
  for (const auto& [level, z_score] : nominal_coverage_levels) {
    const double multiplier = context.calibration_predictions
                                  ? calibrate_interval_multiplier(*context.calibration_predictions, target, level)
                                  : HUGE_VAL;
    const auto compute_metrics = [&](CaseWeights weights) {
      std::vector<Metric> metrics;
      if (!result.estimates.aleatoric.empty())
        metrics.push_back(compute_coverage_metric("as_given", normalized_errors, z_score, weights));
      if (std::isinf(multiplier)) return metrics;
      metrics.push_back(compute_coverage_metric("calibrated", normalized_errors, multiplier, weights));
      metrics.push_back({"width", 2 * multiplier * compute_weighted_mean(standard_deviations, weights)});
      return metrics;
    };
    IntervalCoverage coverage{level,
                              estimate_metrics(compute_metrics, rows.get_column_or_blank(columns::patient), options)};
    if (!coverage.estimates.empty()) result.coverage.push_back(std::move(coverage));
  }
}

// Holds the two vectors whose mean absolute difference is a baseline MAE.
struct MaeBaseline {
  DoubleVector reference_values;
  DoubleVector compared_values;
};

// Returns, by metric name, the pairs of vectors whose MAE is reported for comparison with the model's.
std::map<std::string, MaeBaseline> collect_mae_baselines(const TargetMetrics& result, const Table& rows,
                                                         const RegressionContext& context) {
  const std::string& target = result.estimates.target;
  std::map<std::string, MaeBaseline> baselines;
  std::vector<DoubleVector> reader_values;
  for (const std::string& column : list_reader_columns(rows, target)) {
    if (std::ranges::any_of(rows.get_column(column), is_missing)) break;
    reader_values.push_back(read_required_numbers(rows, column));
    baselines[fmt::format("mae_reader{}", reader_values.size())] = {reader_values.back(), result.estimates.values};
  }
  if (reader_values.size() == 2) baselines["mae_between_readers"] = {reader_values[0], reader_values[1]};
  if (const auto training_mean = context.training_means.find(target); training_mean != context.training_means.end())
    baselines["mae_of_training_mean"] = {result.target_values, DoubleVector(rows.size(), training_mean->second)};
  return baselines;
}

TargetMetrics compute_target_metrics(const Table& rows, const std::string& target, const RegressionContext& context,
                                     const BootstrapOptions& options) {
  TargetMetrics result{read_regression_estimates(rows, target), read_required_numbers(rows, target)};
  const bool has_uncertainty = !result.estimates.aleatoric.empty();
  const DoubleVector errors = compute_absolute_errors(rows, target);
  const Sparsification uncertainty_sparsification(errors, compute_standard_deviations(result.estimates));
  const Sparsification oracle_sparsification(errors, errors);
  const auto baselines = collect_mae_baselines(result, rows, context);
  const auto compute_metrics = [&](CaseWeights weights) {
    std::vector<Metric> metrics = compute_regression_metrics(result.target_values, result.estimates.values, weights);
    for (const auto& [name, baseline] : baselines)
      metrics.push_back(
          {name, compute_mean_absolute_error(baseline.reference_values, baseline.compared_values, weights)});
    if (!has_uncertainty) return metrics;
    const DoubleVector curve = uncertainty_sparsification.compute_curve(weights);
    metrics.push_back({"ause", mean(curve) - mean(oracle_sparsification.compute_curve(weights))});
    metrics.push_back({"aurg", curve.front() - mean(curve)});
    return metrics;
  };
  result.metrics = estimate_metrics(compute_metrics, rows.get_column_or_blank(columns::patient), options);
  add_coverage_metrics(result, rows, context, options);
  if (has_uncertainty) {
    const std::vector<float> unit_weights(rows.size(), 1);
    result.sparsification_curve = uncertainty_sparsification.compute_curve(unit_weights);
    result.oracle_curve = oracle_sparsification.compute_curve(unit_weights);
  }
  return result;
}

}  // namespace

RegressionMetrics evaluate_regression_predictions(Table rows, const RegressionContext& context,
                                                  const BootstrapOptions& options) {
  RegressionMetrics result{.split = get_split_name(rows)};
  for (const std::string& target : list_regression_targets(rows.column_names()))
    result.targets.push_back(compute_target_metrics(rows, target, context, options));
  const DoubleVector dice = result.targets.empty() ? read_required_numbers(rows, "dice") : DoubleVector();
  const auto compute_metrics = [&](CaseWeights weights) -> std::vector<Metric> {
    if (result.targets.empty()) return {{"dice", compute_weighted_mean(dice, weights)}};
    std::vector<std::vector<Metric>> metrics_by_target;
    for (const TargetMetrics& target : result.targets)
      metrics_by_target.push_back(compute_regression_metrics(target.target_values, target.estimates.values, weights));
    return average_metrics_over_targets(metrics_by_target);
  };
  result.metrics = estimate_metrics(compute_metrics, rows.get_column_or_blank(columns::patient), options);
  result.table = std::move(rows);
  return result;
}

double calibrate_interval_multiplier(const Table& predictions, const std::string& target, double level) {
  return compute_conformal_quantile(compute_normalized_errors(predictions, target), level);
}

Estimate estimate_mae_difference(const RegressionMetrics& first, const RegressionMetrics& second,
                                 const std::string& target, const BootstrapOptions& options) {
  const auto row_by_id = build_row_index(second.table.get_column(columns::id));
  const DoubleVector second_errors = compute_absolute_errors(second.table, target);
  DoubleVector differences = compute_absolute_errors(first.table, target);
  for (size_t row = 0; row < differences.size(); ++row)
    differences[row] -= second_errors[row_by_id.at(first.table.get_column(columns::id)[row])];
  const auto compute_metrics = [&](CaseWeights weights) -> std::vector<Metric> {
    return {{"difference", compute_weighted_mean(differences, weights)}};
  };
  return estimate_metrics(compute_metrics, first.table.get_column_or_blank(columns::patient), options).front();
}

}  // namespace cxrsev
