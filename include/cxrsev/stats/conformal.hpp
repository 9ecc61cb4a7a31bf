// Implements split conformal classification: prediction sets that contain the true class with a specified probability.
#pragma once

#include "cxrsev/stats/intervals.hpp"

namespace cxrsev {

// Holds one membership flag per class.
using PredictionSet = std::vector<bool>;

// A prediction set contains the most probable class, each class whose nonconformity score is within its threshold and,
// for ordinal classes, every grade between those.
class ConformalClassifier {
 public:
  // If `per_class` is set, `coverage` is guaranteed within each class, and not only marginally.
  ConformalClassifier(const ClassifiedCases& calibration, double coverage, bool per_class);

  PredictionSet predict_set(std::span<const double> probabilities) const;
  // Returns true if the class has too few calibration cases for a finite threshold, and so is in every set.
  bool is_always_included(size_t class_index) const;

 private:
  // Returns, for each class, the smallest threshold at which the prediction set includes it.
  std::vector<double> compute_nonconformity_scores(std::span<const double> probabilities) const;
  // Makes `values` unimodal over the grades: each becomes min(maximum at or below its grade, maximum at or above it).
  std::vector<double> fill_ordinal_gaps(std::vector<double> values) const;

  std::vector<int> grades_;
  std::vector<double> nonconformity_thresholds_;
};

// Returns `coverage`, `mean_size`, `single_share` and `single_accuracy`, followed by `coverage` scoped to each class.
std::vector<Estimate> compute_prediction_set_metrics(const std::vector<PredictionSet>& sets,
                                                     const std::vector<int>& targets, const Strings& patients,
                                                     const BootstrapOptions& options);

}  // namespace cxrsev
