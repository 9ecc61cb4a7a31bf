#include "cxrsev/stats/intervals.hpp"

#include <algorithm>
#include <cmath>

#include "cxrsev/core/parallel.hpp"
#include "cxrsev/core/random.hpp"
#include "cxrsev/formats/tables/row_groups.hpp"
#include "cxrsev/stats/distribution.hpp"

namespace cxrsev {
namespace {

std::vector<float> draw_bootstrap_weights(const RowGroups& patients, uint64_t seed) {
  Random random(seed);
  std::vector<float> draw_counts(patients.group_count);
  for (size_t i = 0; i < patients.group_count; ++i) ++draw_counts[random.uniform_index(patients.group_count)];
  if (patients.group_count == patients.group_indices.size()) return draw_counts;
  std::vector<float> weights(patients.group_indices.size());
  for (size_t i = 0; i < weights.size(); ++i) weights[i] = draw_counts[patients.group_indices[i]];
  return weights;
}

Interval compute_percentile_interval(const std::vector<std::vector<double>>& resamples, size_t metric_index,
                                     const Metric& metric) {
  std::vector<double> values;
  for (const auto& resample : resamples) {
    if (!std::isnan(resample[metric_index])) values.push_back(resample[metric_index]);
  }
  std::ranges::sort(values);
  const Interval interval{.low = quantile(values, 0.025), .high = quantile(values, 0.975)};
  if (!metric.has_upward_bootstrap_bias) return interval;
  const double bias = quantile(values, 0.5) - metric.value;
  return {.low = std::max(interval.low - bias, 0.0), .high = interval.high - bias};
}

}  // namespace

std::vector<float> get_patient_weights(const Strings& patients) {
  const RowGroups groups = group_rows(patients);
  std::vector<float> image_counts(groups.group_count);
  for (const size_t patient : groups.group_indices) ++image_counts[patient];
  std::vector<float> weights;
  for (const size_t patient : groups.group_indices) weights.push_back(1 / image_counts[patient]);
  return weights;
}

Interval compute_wilson_interval(double proportion, double trials) {
  constexpr double z = 1.959963984540054;
  const double denominator = 1 + z * z / trials;
  const double center = (proportion + z * z / (2 * trials)) / denominator;
  const double half_width =
      z * std::sqrt((proportion * (1 - proportion) + z * z / (4 * trials)) / trials) / denominator;
  // Clamp, so that rounding error cannot put a proportion of 0 or 1 outside its interval.
  return {.low = std::clamp(center - half_width, 0.0, proportion),
          .high = std::clamp(center + half_width, proportion, 1.0)};
}

const Estimate* find_estimate(const std::vector<Estimate>& estimates, std::string_view name) {
  const auto match = std::ranges::find(estimates, name, &Estimate::name);
  return match == estimates.end() ? nullptr : &*match;
}

int BootstrapOptions::get_resample_count(size_t case_count) const {
  return resample_count.value_or(
      static_cast<int>(std::clamp<size_t>(200'000'000 / std::max<size_t>(case_count, 1), 200, 2000)));
}

std::vector<Estimate> estimate_metrics(const WeightedMetricFunction& compute_metrics, const Strings& patients,
                                       const BootstrapOptions& options) {
  const RowGroups groups = group_rows(patients);
  const bool is_independent = groups.group_count == patients.size();
  // With one patient, all resamples are identical, so the interval is undefined.
  std::vector<std::vector<double>> resamples(groups.group_count < 2 ? 0 : options.get_resample_count(patients.size()));
  parallel_for(resamples.size(), [&](size_t i) {
    for (const Metric& metric :
         compute_metrics(draw_bootstrap_weights(groups, derive_seed(options.seed, "bootstrap", i)))) {
      resamples[i].push_back(metric.value);
    }
  });

  const std::vector<Metric> metrics = compute_metrics(std::vector<float>(patients.size(), 1));
  const std::vector<Metric> patient_weighted_metrics =
      is_independent ? metrics : compute_metrics(get_patient_weights(patients));
  std::vector<Estimate> estimates;
  for (const Metric& metric : metrics) {
    // A proportion of 0 or 1 is the same in every resample, so its bootstrap interval would have zero width.
    if (metric.denominator > 0 && (is_independent || metric.value == 0 || metric.value == 1)) {
      estimates.push_back(
          {metric.name, metric.value,
           compute_wilson_interval(metric.value, patient_weighted_metrics[estimates.size()].denominator), "wilson",
           metric.scope});
    } else {
      estimates.push_back({metric.name, metric.value, compute_percentile_interval(resamples, estimates.size(), metric),
                           is_independent ? "bootstrap" : "patient bootstrap", metric.scope});
    }
  }
  return estimates;
}

}  // namespace cxrsev
