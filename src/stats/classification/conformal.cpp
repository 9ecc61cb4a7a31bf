#include "cxrsev/stats/conformal.hpp"

#include <algorithm>
#include <cmath>

#include "cxrsev/stats/regression.hpp"

namespace cxrsev {

ConformalClassifier::ConformalClassifier(const ClassifiedCases& calibration, double coverage, bool per_class)
    : grades_(calibration.grades) {
  std::vector<std::vector<double>> scores_by_class(per_class ? calibration.class_count : 1);
  for (size_t row = 0; row < calibration.targets.size(); ++row) {
    const int target = calibration.targets[row];
    scores_by_class[per_class ? target : 0].push_back(
        compute_nonconformity_scores(calibration.probabilities.get_row(row))[target]);
  }
  for (const std::vector<double>& scores : scores_by_class)
    nonconformity_thresholds_.push_back(compute_conformal_quantile(scores, coverage));
  nonconformity_thresholds_.resize(calibration.class_count, nonconformity_thresholds_.front());
}

std::vector<double> ConformalClassifier::fill_ordinal_gaps(std::vector<double> values) const {
  const std::vector<double> original_values = values;
  for (size_t c = 0; c < grades_.size(); ++c) {
    double max_below = 0;
    double max_above = 0;
    for (size_t other_class = 0; other_class < grades_.size(); ++other_class) {
      if (grades_[other_class] <= grades_[c]) max_below = std::max(max_below, original_values[other_class]);
      if (grades_[other_class] >= grades_[c]) max_above = std::max(max_above, original_values[other_class]);
    }
    values[c] = std::min(max_below, max_above);
  }
  return values;
}

std::vector<double> ConformalClassifier::compute_nonconformity_scores(std::span<const double> probabilities) const {
  std::vector<double> values(probabilities.begin(), probabilities.end());
  *std::ranges::max_element(values) = 1;
  values = fill_ordinal_gaps(std::move(values));
  // Use -p instead of 1 - p, which would round small probabilities to the same value.
  for (double& value : values) value = -value;
  return values;
}

PredictionSet ConformalClassifier::predict_set(std::span<const double> probabilities) const {
  std::vector<double> is_included = compute_nonconformity_scores(probabilities);
  for (size_t c = 0; c < is_included.size(); ++c)
    is_included[c] = is_included[c] <= nonconformity_thresholds_[c] ? 1 : 0;
  is_included = fill_ordinal_gaps(std::move(is_included));
  return {is_included.begin(), is_included.end()};
}

bool ConformalClassifier::is_always_included(size_t class_index) const {
  return std::isinf(nonconformity_thresholds_[class_index]);
}

std::vector<Estimate> compute_prediction_set_metrics(const std::vector<PredictionSet>& sets,
                                                     const std::vector<int>& targets, const Strings& patients,
                                                     const BootstrapOptions& options) {
  const size_t class_count = sets.front().size();
  std::vector<double> set_sizes;
  std::vector<double> is_covered;
  for (size_t row = 0; row < sets.size(); ++row) {
    set_sizes.push_back(static_cast<double>(std::count(sets[row].begin(), sets[row].end(), true)));
    is_covered.push_back(sets[row][targets[row]] ? 1 : 0);
  }
  const auto compute_metrics = [&](std::span<const float> weights) {
    struct CoverageCounts {
      double covered_count = 0;
      double case_count = 0;
    };
    CoverageCounts overall_counts;
    CoverageCounts singleton_counts;
    std::vector<CoverageCounts> counts_by_class(class_count);
    for (size_t row = 0; row < sets.size(); ++row) {
      const auto accumulate_case = [&](CoverageCounts& counts) {
        counts = {counts.covered_count + weights[row] * is_covered[row], counts.case_count + weights[row]};
      };
      accumulate_case(overall_counts);
      accumulate_case(counts_by_class[targets[row]]);
      if (set_sizes[row] == 1) accumulate_case(singleton_counts);
    }
    std::vector<Metric> metrics{
        create_proportion_metric("coverage", overall_counts.covered_count, overall_counts.case_count),
        {"mean_size", compute_weighted_mean(set_sizes, weights)},
        create_proportion_metric("single_share", singleton_counts.case_count, overall_counts.case_count),
        create_proportion_metric("single_accuracy", singleton_counts.covered_count, singleton_counts.case_count)};
    for (int c = 0; c < std::ssize(counts_by_class); ++c) {
      const auto& [covered_count, case_count] = counts_by_class[c];
      metrics.emplace_back(create_proportion_metric("coverage", covered_count, case_count)).scope = c;
    }
    return metrics;
  };
  return estimate_metrics(compute_metrics, patients, options);
}

}  // namespace cxrsev
