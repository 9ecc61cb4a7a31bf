// Computes 95% confidence intervals by Wilson's method and by the percentile bootstrap.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "cxrsev/stats/classification.hpp"

namespace cxrsev {

struct Interval {
  double low = 0;
  double high = 0;
};

Interval compute_wilson_interval(double proportion, double trials);

struct Estimate {
  std::string name;
  double value = 0;
  Interval interval;
  std::string method;  // "wilson", "bootstrap" or "patient bootstrap"
  int scope = all_cases_scope;
};

// Returns null if no estimate has this name.
const Estimate* find_estimate(const std::vector<Estimate>& estimates, std::string_view name);

struct BootstrapOptions {
  std::optional<int> resample_count;
  uint64_t seed = 42;

  // Defaults to 2,000, and to fewer above 100,000 cases, where intervals are narrow and resampling is slow.
  int get_resample_count(size_t case_count) const;
};

// Returns weights that sum to 1 over each patient, so that a weighted denominator counts patients.
std::vector<float> get_patient_weights(const Strings& patients);

using WeightedMetricFunction = std::function<std::vector<Metric>(std::span<const float> weights)>;

// Uses Wilson's interval for proportions of independent cases, and otherwise a percentile bootstrap that resamples
// patients. Each case with a blank patient id counts as a separate patient. A metric's interval excludes the resamples
// on which it is NaN.
std::vector<Estimate> estimate_metrics(const WeightedMetricFunction& compute_metrics, const Strings& patients,
                                       const BootstrapOptions& options);

}  // namespace cxrsev
