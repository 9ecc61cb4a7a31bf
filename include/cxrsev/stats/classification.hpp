// Computes classification metrics with scikit-learn's definitions. An undefined metric is NaN.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cxrsev/formats/tables/predictions.hpp"

namespace cxrsev {

struct ClassifiedCases {
  int class_count = 0;
  std::vector<int> targets;
  std::vector<int> predicted;         // the value `class_count` is an abstention, which counts as an error
  Probabilities probabilities;        // may be empty
  std::optional<int> positive_class;  // set only for binary classification
  std::vector<int> grades;            // the ordinal grade of each class, possibly with gaps; empty if unordered

  ClassifiedCases select_rows(const RowIndices& rows) const;
  // Returns a binary task: class 0 is `normal_class`, and the positive class 1 merges all other classes.
  ClassifiedCases to_binary_detection(int normal_class) const;
};

// A metric's scope is one of these constants, or a class index for a per-class metric.
constexpr int all_cases_scope = -1;
constexpr int non_abstained_scope = -2;

struct Metric {
  std::string name;
  double value = 0;
  double denominator = 0;  // the case count if the metric is a binomial proportion, else 0
  int scope = all_cases_scope;
  bool has_upward_bootstrap_bias = false;  // true for sums of absolute errors, such as ECE
};

inline Metric create_proportion_metric(const char* name, double successes, double trials) {
  return {name, successes / trials, trials};
}

const Metric& find_metric(const std::vector<Metric>& metrics, std::string_view name);

// Holds counts of shape [class_count, class_count + 1]: rows are target classes, columns are predicted classes, and the
// last column holds abstentions.
class ConfusionMatrix {
 public:
  // Each case has weight 1 if `weights` is empty.
  explicit ConfusionMatrix(const ClassifiedCases& cases, std::span<const float> weights = {});

  int class_count() const { return class_count_; }
  double get_count(int target_class, int predicted_class) const {
    return counts_[target_class * (class_count_ + 1) + predicted_class];
  }
  double get_target_total(int target_class) const;
  double get_predicted_total(int predicted_class) const;

  double get_total() const;
  ConfusionMatrix exclude_abstentions() const;
  double precision(int class_index) const {
    return get_count(class_index, class_index) / get_predicted_total(class_index);
  }
  double recall(int class_index) const { return get_count(class_index, class_index) / get_target_total(class_index); }
  double f1(int class_index) const {
    return 2 * get_count(class_index, class_index) / (get_target_total(class_index) + get_predicted_total(class_index));
  }

 private:
  int class_count_;
  std::vector<double> counts_;
};

// Returns accuracy, kappa and the macro averages. With `positive_class`, adds sensitivity, specificity, PPV and NPV.
std::vector<Metric> compute_confusion_metrics(const ConfusionMatrix& confusion, std::optional<int> positive_class);
// Returns quadratic kappa, the sensitivity of the highest grade, and the under- and over-triage rates. An abstention is
// scored as the worst case: kappa uses the farthest grade, and it is over-triage for the lowest grade and under-triage
// for any other.
std::vector<Metric> compute_ordinal_metrics(const ConfusionMatrix& confusion, const std::vector<int>& grades);

// The expected calibration error (ECE) uses this number of equal-width probability bins.
constexpr int calibration_bin_count = 15;
int get_calibration_bin(double probability, int bin_count = calibration_bin_count);

// Sorts the cases once in the constructor, so that evaluating a bootstrap resample takes linear time.
class ClassificationEvaluator {
 public:
  explicit ClassificationEvaluator(ClassifiedCases cases);
  // `weights[i]` is the number of times that case i was drawn. The names and order of the metrics do not depend on it.
  std::vector<Metric> compute_metrics(std::span<const float> weights) const;
  std::vector<Metric> compute_metrics() const { return compute_metrics(std::vector<float>(cases_.targets.size(), 1)); }

  // Adds the per-class metrics, the ordinal metrics and, if there are abstentions, the metrics of the other cases.
  std::vector<Metric> compute_detailed_metrics(std::span<const float> weights) const;

 private:
  struct RankedCase {
    uint32_t index;
    bool is_positive;
    bool is_last_in_tie;
  };
  struct CalibrationTerms {
    double squared_error;
    double overconfidence;
    int bin_index;
  };

  std::vector<Metric> compute_metrics(std::span<const float> weights, const ConfusionMatrix& confusion,
                                      bool include_per_class) const;
  void add_ranking_metrics(std::span<const float> weights, bool include_per_class, std::vector<Metric>& metrics) const;
  void add_calibration_metrics(std::span<const float> weights, std::vector<Metric>& metrics) const;

  ClassifiedCases cases_;
  bool has_abstentions_;
  std::vector<std::vector<RankedCase>> rankings_;  // one-vs-rest, by descending probability
  std::vector<CalibrationTerms> calibration_terms_;
};

}  // namespace cxrsev
