// Computes one-vs-rest operating points (ROC and precision-recall curves) and reliability diagrams.
#pragma once

#include "cxrsev/stats/classification.hpp"

namespace cxrsev {

// A case is predicted positive if its probability is at least `threshold`.
struct OperatingPoint {
  double threshold = 0;
  double true_positives = 0;
  double false_positives = 0;
  double positive_count = 0;
  double negative_count = 0;

  double sensitivity() const { return true_positives / positive_count; }
  double specificity() const { return 1 - false_positives / negative_count; }
  double ppv() const { return true_positives / (true_positives + false_positives); }
  double npv() const {
    return (negative_count - false_positives) / (positive_count + negative_count - true_positives - false_positives);
  }
  double accuracy() const {
    return (true_positives + negative_count - false_positives) / (positive_count + negative_count);
  }
};

// Returns a point for an infinite threshold, then one for each distinct probability in descending order.
std::vector<OperatingPoint> compute_operating_points(const ClassifiedCases& cases, int class_index);
OperatingPoint find_operating_point(const std::vector<OperatingPoint>& points, double threshold);
// Returns the highest threshold that maximizes sensitivity + specificity, or nullopt if a class has no cases.
std::optional<double> find_youden_threshold(const std::vector<OperatingPoint>& points);

struct ReliabilityBin {
  double mean_probability = 0;
  double observed_fraction = 0;
  double case_count = 0;
};

// Divides [0, 1] into `bin_count` equal-width bins, and returns those that are not empty.
std::vector<ReliabilityBin> compute_reliability_bins(const ClassifiedCases& cases, int class_index, int bin_count);

}  // namespace cxrsev
