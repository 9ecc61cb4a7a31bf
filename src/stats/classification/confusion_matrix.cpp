// Implements the metrics that need only predicted classes. classification.cpp implements those that need probabilities.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "cxrsev/stats/classification.hpp"

namespace cxrsev {

ConfusionMatrix::ConfusionMatrix(const ClassifiedCases& cases, std::span<const float> weights)
    : class_count_(cases.class_count), counts_(static_cast<size_t>(class_count_) * (class_count_ + 1)) {
  for (size_t i = 0; i < cases.targets.size(); ++i) {
    counts_[cases.targets[i] * (class_count_ + 1) + cases.predicted[i]] += weights.empty() ? 1 : weights[i];
  }
}

double ConfusionMatrix::get_target_total(int target_class) const {
  double total = 0;
  for (int predicted_class = 0; predicted_class <= class_count_; ++predicted_class)
    total += get_count(target_class, predicted_class);
  return total;
}

double ConfusionMatrix::get_predicted_total(int predicted_class) const {
  double total = 0;
  for (int target_class = 0; target_class < class_count_; ++target_class)
    total += get_count(target_class, predicted_class);
  return total;
}

double ConfusionMatrix::get_total() const { return std::reduce(counts_.begin(), counts_.end()); }

ConfusionMatrix ConfusionMatrix::exclude_abstentions() const {
  ConfusionMatrix non_abstained_confusion = *this;
  for (int target_class = 0; target_class < class_count_; ++target_class)
    non_abstained_confusion.counts_[target_class * (class_count_ + 1) + class_count_] = 0;
  return non_abstained_confusion;
}

std::vector<Metric> compute_confusion_metrics(const ConfusionMatrix& confusion, std::optional<int> positive_class) {
  double total = 0;
  double correct_count = 0;
  double chance_agreement = 0;
  double target_class_count = 0;
  double present_class_count = 0;
  double precision_sum = 0;
  double recall_sum = 0;
  double f1_sum = 0;
  for (int c = 0; c < confusion.class_count(); ++c) {
    const double target_count = confusion.get_target_total(c);
    const double predicted_count = confusion.get_predicted_total(c);
    total += target_count;
    correct_count += confusion.get_count(c, c);
    chance_agreement += target_count * predicted_count;
    target_class_count += target_count > 0 ? 1 : 0;
    present_class_count += target_count + predicted_count > 0 ? 1 : 0;
    // A class without true positives contributes 0 to each macro average.
    if (confusion.get_count(c, c) == 0) continue;
    precision_sum += confusion.precision(c);
    recall_sum += confusion.recall(c);
    f1_sum += confusion.f1(c);
  }

  std::vector<Metric> metrics{create_proportion_metric("accuracy", correct_count, total),
                              {"balanced_accuracy", recall_sum / target_class_count}};
  if (positive_class) {
    const int positive_index = *positive_class;
    const int negative_index = 1 - positive_index;
    metrics.push_back(create_proportion_metric("sensitivity", confusion.get_count(positive_index, positive_index),
                                               confusion.get_target_total(positive_index)));
    metrics.push_back(create_proportion_metric("specificity", confusion.get_count(negative_index, negative_index),
                                               confusion.get_target_total(negative_index)));
    metrics.push_back(create_proportion_metric("ppv", confusion.get_count(positive_index, positive_index),
                                               confusion.get_predicted_total(positive_index)));
    metrics.push_back(create_proportion_metric("npv", confusion.get_count(negative_index, negative_index),
                                               confusion.get_predicted_total(negative_index)));
  }
  metrics.push_back({"macro_precision", precision_sum / present_class_count});
  metrics.push_back({"macro_recall", recall_sum / present_class_count});
  metrics.push_back({"macro_f1", f1_sum / present_class_count});
  metrics.push_back({"kappa", (correct_count * total - chance_agreement) / (total * total - chance_agreement)});
  return metrics;
}

std::vector<Metric> compute_ordinal_metrics(const ConfusionMatrix& confusion, const std::vector<int>& grades) {
  const int class_count = confusion.class_count();
  const auto [min_grade, max_grade] = std::ranges::minmax(grades);
  std::vector<double> target_totals(max_grade + 1);
  std::vector<double> predicted_totals(max_grade + 1);
  double disagreement = 0;
  double under_triage_count = 0;
  double over_triage_count = 0;
  for (int target_class = 0; target_class < class_count; ++target_class) {
    const int grade = grades[target_class];
    const int farthest_grade = 2 * grade < min_grade + max_grade ? max_grade : min_grade;
    for (int predicted_class = 0; predicted_class <= class_count; ++predicted_class) {
      const double count = confusion.get_count(target_class, predicted_class);
      const int predicted_grade = predicted_class < class_count ? grades[predicted_class] : farthest_grade;
      target_totals[grade] += count;
      predicted_totals[predicted_grade] += count;
      disagreement += count * (grade - predicted_grade) * (grade - predicted_grade);
      const bool is_over_triage = predicted_class < class_count ? predicted_grade > grade : grade == min_grade;
      if (predicted_class != target_class) (is_over_triage ? over_triage_count : under_triage_count) += count;
    }
  }
  const double total = confusion.get_total();
  double chance_disagreement = 0;
  for (int a = 0; a <= max_grade; ++a) {
    for (int b = 0; b <= max_grade; ++b)
      chance_disagreement += target_totals[a] * predicted_totals[b] * (a - b) * (a - b) / total;
  }
  const auto most_severe_class = static_cast<int>(std::ranges::max_element(grades) - grades.begin());
  return {{"quadratic_kappa", 1 - disagreement / chance_disagreement},
          create_proportion_metric("severe_sensitivity", confusion.get_count(most_severe_class, most_severe_class),
                                   confusion.get_target_total(most_severe_class)),
          create_proportion_metric("under_triage", under_triage_count, total),
          create_proportion_metric("over_triage", over_triage_count, total)};
}

}  // namespace cxrsev
