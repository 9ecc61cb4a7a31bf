// Computes descriptive statistics of a sample.
#pragma once

#include <span>
#include <vector>

namespace cxrsev {

double mean(std::span<const double> values);
// Returns the sample standard deviation (divisor n - 1), or NaN for fewer than two values.
double compute_standard_deviation(std::span<const double> values);
// Returns the Gaussian kernel density estimate at each point, with Scott's bandwidth. `values` must not all be equal.
std::vector<double> estimate_kernel_density(std::span<const double> values, std::span<const double> points);

// Interpolates linearly, as numpy.quantile does. Returns NaN if `sorted_values` is empty.
double quantile(std::span<const double> sorted_values, double level);

// Summarizes the probabilities that one branch outputs for a group of images.
struct BranchResponseSummary {
  size_t count = 0;
  double mean = 0;
  double median = 0;
  double lower_quartile = 0;
  double upper_quartile = 0;
  double fraction_above_half = 0;
};

BranchResponseSummary summarize_branch_response(std::vector<double> probabilities);

}  // namespace cxrsev
