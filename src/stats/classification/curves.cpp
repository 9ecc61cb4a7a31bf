#include "cxrsev/stats/curves.hpp"

#include <algorithm>
#include <cmath>

namespace cxrsev {

std::vector<OperatingPoint> compute_operating_points(const ClassifiedCases& cases, int class_index) {
  std::vector<std::pair<double, bool>> ranked_cases;
  for (size_t i = 0; i < cases.targets.size(); ++i) {
    ranked_cases.emplace_back(cases.probabilities.get_row(i)[class_index], cases.targets[i] == class_index);
  }
  std::ranges::sort(ranked_cases, std::greater());
  const auto positive_count = static_cast<double>(std::ranges::count(cases.targets, class_index));
  std::vector<OperatingPoint> points{{.threshold = HUGE_VAL,
                                      .positive_count = positive_count,
                                      .negative_count = static_cast<double>(ranked_cases.size()) - positive_count}};
  for (const auto& [probability, is_positive] : ranked_cases) {
    if (probability != points.back().threshold) points.push_back(points.back());
    points.back().threshold = probability;
    ++(is_positive ? points.back().true_positives : points.back().false_positives);
  }
  return points;
}

OperatingPoint find_operating_point(const std::vector<OperatingPoint>& points, double threshold) {
  OperatingPoint point =
      *std::prev(std::ranges::upper_bound(points, threshold, std::greater(), &OperatingPoint::threshold));
  point.threshold = threshold;
  return point;
}

std::optional<double> find_youden_threshold(const std::vector<OperatingPoint>& points) {
  if (points.front().positive_count == 0 || points.front().negative_count == 0) return std::nullopt;
  // Youden's J is multiplied by positive_count * negative_count to give an integer, so that ties compare exactly.
  const auto compute_youden_index = [](const OperatingPoint& point) {
    return point.true_positives * point.negative_count - point.false_positives * point.positive_count;
  };
  return std::ranges::max_element(points.begin() + 1, points.end(), {}, compute_youden_index)->threshold;
}

std::vector<ReliabilityBin> compute_reliability_bins(const ClassifiedCases& cases, int class_index, int bin_count) {
  std::vector<ReliabilityBin> bins(bin_count);
  for (size_t i = 0; i < cases.targets.size(); ++i) {
    const double probability = cases.probabilities.get_row(i)[class_index];
    ReliabilityBin& bin = bins[get_calibration_bin(probability, bin_count)];
    bin.mean_probability += probability;
    bin.observed_fraction += cases.targets[i] == class_index ? 1 : 0;
    ++bin.case_count;
  }
  std::erase_if(bins, [](const ReliabilityBin& bin) { return bin.case_count == 0; });
  for (ReliabilityBin& bin : bins) {
    bin.mean_probability /= bin.case_count;
    bin.observed_fraction /= bin.case_count;
  }
  return bins;
}

}  // namespace cxrsev
