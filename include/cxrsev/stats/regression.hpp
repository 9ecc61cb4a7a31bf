// Computes weighted regression and uncertainty metrics. `weights[i]` is the number of times that case i was drawn. An
// undefined metric is NaN.
#pragma once

#include "cxrsev/stats/classification.hpp"

namespace cxrsev {

double compute_weighted_mean(std::span<const double> values, std::span<const float> weights);

double compute_mean_absolute_error(std::span<const double> targets, std::span<const double> estimates,
                                   std::span<const float> weights);

// Returns `mae`, `rmse` and `pearson`.
std::vector<Metric> compute_regression_metrics(std::span<const double> targets, std::span<const double> estimates,
                                               std::span<const float> weights);

// Returns the mean of each metric over the targets.
std::vector<Metric> average_metrics_over_targets(const std::vector<std::vector<Metric>>& metrics_by_target);

// Computes the mean error of the remaining cases as those with the highest keys, such as uncertainties, are removed.
class Sparsification {
 public:
  static constexpr int step_count = 20;

  Sparsification(std::vector<double> errors, std::span<const double> keys);

  // Returns the mean error after removing the fractions 0, 1/20, ..., 19/20 of the cases. Cases with equal keys are
  // removed in equal proportion.
  std::vector<double> compute_curve(std::span<const float> weights) const;

 private:
  std::vector<double> errors_;
  std::vector<RowIndices> tie_groups_;  // sorted by ascending key
};

// Returns the split conformal threshold, which a new case's score does not exceed with probability at least `level`.
// `scores` are the nonconformity scores of held-out cases. Returns infinity if there are too few of them.
double compute_conformal_quantile(std::vector<double> scores, double level);

}  // namespace cxrsev
