#include "cxrsev/stats/distribution.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

namespace cxrsev {

double mean(std::span<const double> values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

double compute_standard_deviation(std::span<const double> values) {
  if (values.size() < 2) return NAN;
  const double sample_mean = mean(values);
  double sum_of_squares = 0;
  for (const double value : values) sum_of_squares += (value - sample_mean) * (value - sample_mean);
  return std::sqrt(sum_of_squares / static_cast<double>(values.size() - 1));
}

std::vector<double> estimate_kernel_density(std::span<const double> values, std::span<const double> points) {
  const auto count = static_cast<double>(values.size());
  const double bandwidth = compute_standard_deviation(values) * std::pow(count, -0.2);
  std::vector<double> densities;
  for (const double point : points) {
    double sum = 0;
    for (const double value : values) sum += std::exp(-std::pow((value - point) / bandwidth, 2) / 2);
    densities.push_back(sum / (count * bandwidth * std::sqrt(2 * std::numbers::pi)));
  }
  return densities;
}

double quantile(std::span<const double> sorted_values, double level) {
  if (sorted_values.empty()) return NAN;
  const double fractional_index = level * static_cast<double>(sorted_values.size() - 1);
  const auto lower_index = static_cast<size_t>(fractional_index);
  return std::lerp(sorted_values[lower_index], sorted_values[std::min(lower_index + 1, sorted_values.size() - 1)],
                   fractional_index - std::floor(fractional_index));
}

BranchResponseSummary summarize_branch_response(std::vector<double> probabilities) {
  std::ranges::sort(probabilities);
  const auto count = static_cast<double>(probabilities.size());
  const auto above_half_count = std::ranges::count_if(probabilities, [](double p) { return p > 0.5; });
  return {.count = probabilities.size(),
          .mean = mean(probabilities),
          .median = quantile(probabilities, 0.5),
          .lower_quartile = quantile(probabilities, 0.25),
          .upper_quartile = quantile(probabilities, 0.75),
          .fraction_above_half = static_cast<double>(above_half_count) / count};
}

}  // namespace cxrsev
