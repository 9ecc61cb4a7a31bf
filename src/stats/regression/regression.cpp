#include "cxrsev/stats/regression.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace cxrsev {
namespace {

template <class ValueGetter>
double compute_weighted_mean_by_index(std::span<const float> weights, ValueGetter get_value) {
  double sum = 0;
  double total_weight = 0;
  for (size_t i = 0; i < weights.size(); ++i) {
    sum += weights[i] * get_value(i);
    total_weight += weights[i];
  }
  return sum / total_weight;
}

double compute_pearson_correlation(std::span<const double> x, std::span<const double> y,
                                   std::span<const float> weights) {
  // Center on a case with nonzero weight, so that constant input has exactly zero variance despite rounding.
  const size_t reference_index = std::ranges::max_element(weights) - weights.begin();
  const double x_mean =
      x[reference_index] + compute_weighted_mean_by_index(weights, [&](size_t i) { return x[i] - x[reference_index]; });
  const double y_mean =
      y[reference_index] + compute_weighted_mean_by_index(weights, [&](size_t i) { return y[i] - y[reference_index]; });
  return compute_weighted_mean_by_index(weights, [&](size_t i) { return (x[i] - x_mean) * (y[i] - y_mean); }) /
         std::sqrt(
             compute_weighted_mean_by_index(weights, [&](size_t i) { return (x[i] - x_mean) * (x[i] - x_mean); }) *
             compute_weighted_mean_by_index(weights, [&](size_t i) { return (y[i] - y_mean) * (y[i] - y_mean); }));
}

}  // namespace

double compute_weighted_mean(std::span<const double> values, std::span<const float> weights) {
  return compute_weighted_mean_by_index(weights, [&](size_t i) { return values[i]; });
}

double compute_mean_absolute_error(std::span<const double> targets, std::span<const double> estimates,
                                   std::span<const float> weights) {
  return compute_weighted_mean_by_index(weights, [&](size_t i) { return std::abs(targets[i] - estimates[i]); });
}

std::vector<Metric> compute_regression_metrics(std::span<const double> targets, std::span<const double> estimates,
                                               std::span<const float> weights) {
  const auto compute_squared_error = [&](size_t i) {
    return (targets[i] - estimates[i]) * (targets[i] - estimates[i]);
  };
  return {{"mae", compute_mean_absolute_error(targets, estimates, weights)},
          {"rmse", std::sqrt(compute_weighted_mean_by_index(weights, compute_squared_error))},
          {"pearson", compute_pearson_correlation(targets, estimates, weights)}};
}

std::vector<Metric> average_metrics_over_targets(const std::vector<std::vector<Metric>>& metrics_by_target) {
  std::vector<Metric> means = metrics_by_target.front();
  for (size_t i = 0; i < means.size(); ++i) {
    for (size_t target = 1; target < metrics_by_target.size(); ++target)
      means[i].value += metrics_by_target[target][i].value;
    means[i].value /= static_cast<double>(metrics_by_target.size());
  }
  return means;
}

Sparsification::Sparsification(std::vector<double> errors, std::span<const double> keys) : errors_(std::move(errors)) {
  RowIndices sorted_indices(keys.size());
  std::iota(sorted_indices.begin(), sorted_indices.end(), 0);
  std::ranges::stable_sort(sorted_indices, {}, [&](size_t i) { return keys[i]; });
  for (const size_t i : sorted_indices) {
    if (tie_groups_.empty() || keys[i] != keys[tie_groups_.back().front()]) tie_groups_.emplace_back();
    tie_groups_.back().push_back(i);
  }
}

std::vector<double> Sparsification::compute_curve(std::span<const float> weights) const {
  const double total_weight = std::reduce(weights.begin(), weights.end(), 0.0);
  const auto get_retained_weight = [&](size_t step) {
    return total_weight * static_cast<double>(step + 1) / step_count;
  };
  std::vector<double> means;
  double cumulative_weight = 0;
  double cumulative_error = 0;
  for (const RowIndices& tie_group : tie_groups_) {
    double group_weight = 0;
    double group_error = 0;
    for (const size_t i : tie_group) {
      group_weight += weights[i];
      group_error += weights[i] * errors_[i];
    }
    while (means.size() < step_count && cumulative_weight + group_weight >= get_retained_weight(means.size())) {
      const double retained_weight = get_retained_weight(means.size());
      means.push_back((cumulative_error + group_error * (retained_weight - cumulative_weight) / group_weight) /
                      retained_weight);
    }
    cumulative_weight += group_weight;
    cumulative_error += group_error;
  }
  std::ranges::reverse(means);
  return means;
}

double compute_conformal_quantile(std::vector<double> scores, double level) {
  // The epsilon keeps floating-point error from rounding an integer product, such as 0.9 * 10, up to the next rank.
  const auto rank = static_cast<size_t>(std::ceil(level * static_cast<double>(scores.size() + 1) - 1e-9));
  std::ranges::sort(scores);
  return rank > scores.size() ? HUGE_VAL : scores[rank - 1];
}

}  // namespace cxrsev
