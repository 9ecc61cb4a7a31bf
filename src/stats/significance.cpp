#include "cxrsev/stats/significance.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <numbers>
#include <numeric>

namespace cxrsev {
namespace {

constexpr double min_asymptotic_count = 25;

double compute_two_sided_normal_p_value(double z) { return std::erfc(std::abs(z) / std::numbers::sqrt2); }

// Returns DeLong's placement value of each case: the fraction of its pairs with a case of the opposite class that
// `scores` ranks correctly. A tie counts as 0.5.
std::vector<double> compute_delong_placements(std::span<const double> scores, const std::vector<bool>& is_positive) {
  std::array<std::vector<double>, 2> sorted_scores;
  for (size_t i = 0; i < scores.size(); ++i) sorted_scores[is_positive[i] ? 1 : 0].push_back(scores[i]);
  for (auto& class_scores : sorted_scores) std::ranges::sort(class_scores);
  std::vector<double> placements;
  for (size_t i = 0; i < scores.size(); ++i) {
    const std::vector<double>& opposite_scores = sorted_scores[is_positive[i] ? 0 : 1];
    const auto ties = std::ranges::equal_range(opposite_scores, scores[i]);
    const double fraction_below =
        (static_cast<double>(ties.begin() - opposite_scores.begin()) + static_cast<double>(ties.size()) / 2) /
        static_cast<double>(opposite_scores.size());
    placements.push_back(is_positive[i] ? fraction_below : 1 - fraction_below);
  }
  return placements;
}

}  // namespace

double compute_mcnemar_p_value(size_t only_first_count, size_t only_second_count) {
  const auto smaller_count = static_cast<double>(std::min(only_first_count, only_second_count));
  const auto discordant_count = static_cast<double>(only_first_count + only_second_count);
  if (discordant_count >= min_asymptotic_count)
    return compute_two_sided_normal_p_value(std::max(0.0, discordant_count - 2 * smaller_count - 1) /
                                            std::sqrt(discordant_count));
  double tail_sum = 0;
  double binomial_coefficient = 1;
  for (int k = 0; k <= smaller_count; ++k) {
    tail_sum += binomial_coefficient;
    binomial_coefficient *= (discordant_count - k) / (k + 1);
  }
  return std::min(1.0, 2 * tail_sum / std::exp2(discordant_count));
}

double compute_clustered_mcnemar_p_value(std::span<const int> outcomes, const RowGroups& patients) {
  const auto only_first_count = std::ranges::count(outcomes, 1);
  const auto only_second_count = std::ranges::count(outcomes, -1);
  std::vector<double> outcome_sums(patients.group_count);
  std::vector<int> discordant_counts(patients.group_count);
  for (size_t i = 0; i < outcomes.size(); ++i) {
    outcome_sums[patients.group_indices[i]] += outcomes[i];
    discordant_counts[patients.group_indices[i]] += std::abs(outcomes[i]);
  }
  if (only_first_count == only_second_count || std::ranges::max(discordant_counts) <= 1)
    return compute_mcnemar_p_value(only_first_count, only_second_count);

  const auto patient_count = static_cast<double>(patients.group_count);
  const double variance = std::inner_product(outcome_sums.begin(), outcome_sums.end(), outcome_sums.begin(), 0.0) *
                          patient_count / (patient_count - 1);
  const double p_value =
      compute_two_sided_normal_p_value(static_cast<double>(only_first_count - only_second_count) / std::sqrt(variance));
  const auto favor_first_count = std::ranges::count_if(outcome_sums, [](double sum) { return sum > 0; });
  const auto favor_second_count = std::ranges::count_if(outcome_sums, [](double sum) { return sum < 0; });
  if (static_cast<double>(favor_first_count + favor_second_count) >= min_asymptotic_count) return p_value;
  return std::max(p_value, compute_mcnemar_p_value(favor_first_count, favor_second_count));
}

double compute_delong_p_value(std::span<const double> first_scores, std::span<const double> second_scores,
                              const std::vector<bool>& is_positive, const RowGroups& patients) {
  const std::vector<double> first_placements = compute_delong_placements(first_scores, is_positive);
  const std::vector<double> second_placements = compute_delong_placements(second_scores, is_positive);
  const auto positive_count = static_cast<double>(std::count(is_positive.begin(), is_positive.end(), true));
  const std::array case_counts{static_cast<double>(is_positive.size()) - positive_count, positive_count};
  double auroc_difference = 0;
  for (size_t i = 0; i < first_placements.size(); ++i)
    auroc_difference += is_positive[i] ? first_placements[i] - second_placements[i] : 0;
  auroc_difference /= positive_count;

  // For each class, this maps each patient to the summed contribution of their cases to the error of
  // `auroc_difference`.
  std::array<std::map<size_t, double>, 2> residuals;
  for (size_t i = 0; i < first_placements.size(); ++i) {
    const size_t label = is_positive[i] ? 1 : 0;
    residuals[label][patients.group_indices[i]] +=
        (first_placements[i] - second_placements[i] - auroc_difference) / case_counts[label];
  }
  if (residuals[0].size() < 2 || residuals[1].size() < 2) return NAN;
  const auto get_bessel_factor = [](size_t count) {
    return static_cast<double>(count) / static_cast<double>(count - 1);
  };
  double variance = 0;
  for (const auto& class_residuals : residuals) {
    for (const auto& [patient, residual] : class_residuals)
      variance += get_bessel_factor(class_residuals.size()) * residual * residual;
  }
  for (const auto& [patient, residual] : residuals[1]) {
    if (const auto negative_entry = residuals[0].find(patient); negative_entry != residuals[0].end())
      variance += 2 * get_bessel_factor(patients.group_count) * residual * negative_entry->second;
  }
  if (variance <= 0) return auroc_difference == 0 ? 1 : NAN;
  return compute_two_sided_normal_p_value(auroc_difference / std::sqrt(variance));
}

std::vector<double> adjust_p_values(std::span<const double> p_values, PValueCorrection correction) {
  std::vector<size_t> sorted_indices;
  for (size_t i = 0; i < p_values.size(); ++i) {
    if (!std::isnan(p_values[i])) sorted_indices.push_back(i);
  }
  std::ranges::sort(sorted_indices, {}, [&](size_t i) { return p_values[i]; });
  std::vector<double> adjusted_p_values(p_values.size(), NAN);
  double running_max = 0;
  for (size_t rank = 0; rank < sorted_indices.size(); ++rank) {
    const size_t test_count = sorted_indices.size() - (correction == PValueCorrection::holm ? rank : 0);
    adjusted_p_values[sorted_indices[rank]] = running_max =
        std::clamp(static_cast<double>(test_count) * p_values[sorted_indices[rank]], running_max, 1.0);
  }
  return adjusted_p_values;
}

}  // namespace cxrsev
