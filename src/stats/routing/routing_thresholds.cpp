// Searches for the routing thresholds that maximize macro-F1.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "cxrsev/core/error.hpp"
#include "cxrsev/stats/routing_fit.hpp"

namespace cxrsev {
namespace {

using GradeCounts = std::array<double, 4>;

void add_grade_counts(GradeCounts& totals, const GradeCounts& counts) {
  for (size_t grade = 0; grade < 4; ++grade) totals[grade] += counts[grade];
}

// Returns the F1 of `grade` for a cascade stage that receives `input_counts`, forwards `forwarded_counts` to the next
// stage, and predicts `grade` for the rest.
double compute_grade_f1(int grade, const GradeCounts& input_counts, const GradeCounts& forwarded_counts,
                        const GradeCounts& total_counts) {
  const double predicted_count = std::reduce(input_counts.begin(), input_counts.end()) -
                                 std::reduce(forwarded_counts.begin(), forwarded_counts.end());
  return 2 * (input_counts[grade] - forwarded_counts[grade]) / (predicted_count + total_counts[grade]);
}

GradeCounts count_grades(std::span<const GradedCase> cases) {
  GradeCounts counts{};
  for (const GradedCase& graded_case : cases) ++counts[graded_case.grade];
  return counts;
}

// Returns ascending thresholds: 0, the midpoints between distinct values at evenly spaced ranks, and 1.
template <class ValueGetter>
std::vector<double> list_candidate_thresholds(std::span<const GradedCase> cases, ValueGetter get_value) {
  std::vector<double> values;
  for (const GradedCase& graded_case : cases) values.push_back(get_value(graded_case));
  std::ranges::sort(values);
  values.erase(std::ranges::unique(values).begin(), values.end());
  const size_t step_count = std::min<size_t>(100, values.size());
  std::vector<double> candidates{0};
  for (size_t step = 1; step < step_count; ++step) {
    const size_t rank = step * values.size() / step_count;
    candidates.push_back(std::midpoint(values[rank - 1], values[rank]));
  }
  candidates.push_back(1);
  return candidates;
}

// Returns the index of the first candidate that is greater than `value`.
size_t find_first_threshold_above(const std::vector<double>& candidates, double value) {
  return std::ranges::upper_bound(candidates, value) - candidates.begin();
}

double compute_severe_sensitivity(std::span<const GradedCase> cases, double threshold, double severe_count) {
  const auto is_detected = [&](const GradedCase& graded_case) {
    return graded_case.grade == 3 && graded_case.probabilities[2] >= threshold;
  };
  return static_cast<double>(std::ranges::count_if(cases, is_detected)) / severe_count;
}

}  // namespace

TierValues fit_cascade_thresholds(std::span<const GradedCase> cases, double min_sensitivity, double margin) {
  std::array<std::vector<double>, 3> candidates;
  for (size_t tier = 0; tier < 3; ++tier)
    candidates[tier] = list_candidate_thresholds(
        cases, [&](const GradedCase& graded_case) { return graded_case.probabilities[tier]; });
  const GradeCounts total_counts = count_grades(cases);
  std::vector<std::vector<const GradedCase*>> cases_by_severe_bin(candidates[2].size() + 1);
  for (const GradedCase& graded_case : cases)
    cases_by_severe_bin[find_first_threshold_above(candidates[2], graded_case.probabilities[2])].push_back(
        &graded_case);

  // Raising a threshold only forwards more cases to the next branch, so cumulative counts evaluate every combination.
  std::optional<TierValues> best_thresholds;
  double best_f1_sum = -1;
  std::vector counts_by_moderate_and_mild_bin(candidates[1].size() + 1,
                                              std::vector<GradeCounts>(candidates[0].size() + 1));
  GradeCounts counts_below_severe{};
  for (size_t severe_index = 0; severe_index < candidates[2].size(); ++severe_index) {
    if (compute_severe_sensitivity(cases, candidates[2][severe_index] + margin, total_counts[3]) < min_sensitivity)
      break;
    for (const GradedCase* graded_case : cases_by_severe_bin[severe_index]) {
      ++counts_below_severe[graded_case->grade];
      ++counts_by_moderate_and_mild_bin[find_first_threshold_above(candidates[1], graded_case->probabilities[1])]
                                       [find_first_threshold_above(candidates[0], graded_case->probabilities[0])]
                                       [graded_case->grade];
    }
    std::vector<GradeCounts> counts_by_mild_bin(candidates[0].size() + 1);
    GradeCounts counts_below_moderate{};
    for (size_t moderate_index = 0; moderate_index < candidates[1].size(); ++moderate_index) {
      for (size_t mild_index = 0; mild_index < counts_by_mild_bin.size(); ++mild_index) {
        add_grade_counts(counts_by_mild_bin[mild_index], counts_by_moderate_and_mild_bin[moderate_index][mild_index]);
        add_grade_counts(counts_below_moderate, counts_by_moderate_and_mild_bin[moderate_index][mild_index]);
      }
      const double upper_tier_f1_sum = compute_grade_f1(3, total_counts, counts_below_severe, total_counts) +
                                       compute_grade_f1(2, counts_below_severe, counts_below_moderate, total_counts);
      GradeCounts counts_below_mild{};
      for (size_t mild_index = 0; mild_index < candidates[0].size(); ++mild_index) {
        add_grade_counts(counts_below_mild, counts_by_mild_bin[mild_index]);
        const double f1_sum = upper_tier_f1_sum +
                              compute_grade_f1(1, counts_below_moderate, counts_below_mild, total_counts) +
                              compute_grade_f1(0, counts_below_mild, {}, total_counts);
        if (f1_sum <= best_f1_sum) continue;
        best_f1_sum = f1_sum;
        best_thresholds = {candidates[0][mild_index], candidates[1][moderate_index], candidates[2][severe_index]};
      }
    }
  }
  if (!best_thresholds)
    throw InputError("no threshold reaches a sensitivity of {} on the severe cases with a --margin of {}",
                     min_sensitivity, margin);
  return *best_thresholds;
}

double fit_highest_probability_threshold(std::span<const GradedCase> cases) {
  const auto get_max_probability = [](const GradedCase& graded_case) {
    return std::ranges::max(graded_case.probabilities);
  };
  const GradeCounts total_counts = count_grades(cases);
  const auto compute_f1_sum = [&](double threshold) {
    std::array<GradeCounts, 4> counts_by_prediction{};
    for (const GradedCase& graded_case : cases) {
      const size_t predicted_grade =
          get_max_probability(graded_case) < threshold ? 0 : 1 + argmax_most_severe(graded_case.probabilities);
      ++counts_by_prediction[predicted_grade][graded_case.grade];
    }
    double f1_sum = 0;
    for (int grade = 0; grade < 4; ++grade)
      f1_sum += compute_grade_f1(grade, counts_by_prediction[grade], {}, total_counts);
    return f1_sum;
  };
  return std::ranges::max(list_candidate_thresholds(cases, get_max_probability), {}, compute_f1_sum);
}

}  // namespace cxrsev
