#include "cxrsev/stats/classification.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "cxrsev/core/error.hpp"

namespace cxrsev {
namespace {

void append_scoped_metrics(std::vector<Metric>& metrics, std::vector<Metric> new_metrics, int scope) {
  for (Metric& metric : new_metrics) {
    metric.scope = scope;
    metrics.push_back(std::move(metric));
  }
}

std::vector<Metric> compute_one_vs_rest_metrics(const ConfusionMatrix& confusion, int class_index, double total) {
  const double true_positives = confusion.get_count(class_index, class_index);
  const double negative_count = total - confusion.get_target_total(class_index);
  const double abstained_negatives = confusion.get_predicted_total(confusion.class_count()) -
                                     confusion.get_count(class_index, confusion.class_count());
  return {create_proportion_metric("precision", true_positives, confusion.get_predicted_total(class_index)),
          create_proportion_metric("recall", true_positives, confusion.get_target_total(class_index)),
          create_proportion_metric(
              "specificity",
              negative_count - (confusion.get_predicted_total(class_index) - true_positives) - abstained_negatives,
              negative_count),
          {"f1", confusion.f1(class_index)}};
}

}  // namespace

ClassifiedCases ClassifiedCases::select_rows(const RowIndices& rows) const {
  ClassifiedCases selection{.class_count = class_count,
                            .probabilities = {.class_count = probabilities.class_count},
                            .positive_class = positive_class,
                            .grades = grades};
  for (const size_t row : rows) {
    selection.targets.push_back(targets[row]);
    selection.predicted.push_back(predicted[row]);
    std::ranges::copy(probabilities.get_row(row), std::back_inserter(selection.probabilities.values));
  }
  return selection;
}

ClassifiedCases ClassifiedCases::to_binary_detection(int normal_class) const {
  ClassifiedCases binary_cases{.class_count = 2, .positive_class = 1};
  const auto to_binary_class = [&](int class_index) {
    return class_index == class_count ? 2 : static_cast<int>(class_index != normal_class);
  };
  std::ranges::transform(targets, std::back_inserter(binary_cases.targets), to_binary_class);
  std::ranges::transform(predicted, std::back_inserter(binary_cases.predicted), to_binary_class);
  for (size_t i = 0; i < probabilities.get_row_count(); ++i) {
    // Sum the other classes, since 1 - p would round small probabilities to the same value.
    double abnormal_probability = 0;
    for (int c = 0; c < class_count; ++c) abnormal_probability += c == normal_class ? 0 : probabilities.get_row(i)[c];
    binary_cases.probabilities.class_count = 2;
    binary_cases.probabilities.values.insert(binary_cases.probabilities.values.end(),
                                             {probabilities.get_row(i)[normal_class], abnormal_probability});
  }
  return binary_cases;
}

int get_calibration_bin(double probability, int bin_count) {
  return std::clamp(static_cast<int>(std::ceil(probability * bin_count)) - 1, 0, bin_count - 1);
}

const Metric& find_metric(const std::vector<Metric>& metrics, std::string_view name) {
  const auto match = std::ranges::find(metrics, name, &Metric::name);
  if (match == metrics.end()) throw Failure("unknown metric '{}'", name);
  return *match;
}

ClassificationEvaluator::ClassificationEvaluator(ClassifiedCases cases)
    : cases_(std::move(cases)), has_abstentions_(std::ranges::count(cases_.predicted, cases_.class_count) > 0) {
  const Probabilities& probabilities = cases_.probabilities;
  if (probabilities.get_row_count() == 0) return;

  for (int c = 0; c < cases_.class_count; ++c) {
    if (cases_.positive_class && c != *cases_.positive_class) continue;
    const std::vector<double> scores = probabilities.get_column(c);
    std::vector<uint32_t> sorted_indices(scores.size());
    std::iota(sorted_indices.begin(), sorted_indices.end(), 0);
    std::ranges::sort(sorted_indices, [&](uint32_t a, uint32_t b) { return scores[a] > scores[b]; });
    auto& ranking = rankings_.emplace_back();
    for (size_t rank = 0; rank < sorted_indices.size(); ++rank) {
      ranking.push_back({.index = sorted_indices[rank],
                         .is_positive = cases_.targets[sorted_indices[rank]] == c,
                         .is_last_in_tie = rank + 1 == sorted_indices.size() ||
                                           scores[sorted_indices[rank + 1]] != scores[sorted_indices[rank]]});
    }
  }

  const std::vector<int> top_classes = probabilities.argmax();
  for (size_t i = 0; i < top_classes.size(); ++i) {
    const std::span<const double> row = probabilities.get_row(i);
    double squared_error = 0;
    for (int c = 0; c < cases_.class_count; ++c)
      squared_error += std::pow(row[c] - (c == cases_.targets[i] ? 1 : 0), 2);
    const double confidence = row[top_classes[i]];
    calibration_terms_.push_back({.squared_error = cases_.class_count == 2 ? squared_error / 2 : squared_error,
                                  .overconfidence = confidence - (top_classes[i] == cases_.targets[i] ? 1 : 0),
                                  .bin_index = get_calibration_bin(confidence)});
  }
}

std::vector<Metric> ClassificationEvaluator::compute_metrics(std::span<const float> weights) const {
  return compute_metrics(weights, ConfusionMatrix(cases_, weights), /*include_per_class=*/false);
}

std::vector<Metric> ClassificationEvaluator::compute_detailed_metrics(std::span<const float> weights) const {
  const ConfusionMatrix confusion(cases_, weights);
  std::vector<Metric> metrics = compute_metrics(weights, confusion, /*include_per_class=*/!cases_.positive_class);
  const double total = confusion.get_total();
  for (int c = 0; c < cases_.class_count; ++c)
    append_scoped_metrics(metrics, compute_one_vs_rest_metrics(confusion, c, total), c);
  if (!cases_.grades.empty())
    append_scoped_metrics(metrics, compute_ordinal_metrics(confusion, cases_.grades), all_cases_scope);
  if (has_abstentions_) {
    metrics.push_back(
        create_proportion_metric("uncertain_share", confusion.get_predicted_total(cases_.class_count), total));
    const ConfusionMatrix non_abstained_confusion = confusion.exclude_abstentions();
    append_scoped_metrics(metrics, compute_confusion_metrics(non_abstained_confusion, cases_.positive_class),
                          non_abstained_scope);
    if (!cases_.grades.empty())
      append_scoped_metrics(metrics, compute_ordinal_metrics(non_abstained_confusion, cases_.grades),
                            non_abstained_scope);
  }
  return metrics;
}

std::vector<Metric> ClassificationEvaluator::compute_metrics(std::span<const float> weights,
                                                             const ConfusionMatrix& confusion,
                                                             bool include_per_class) const {
  std::vector<Metric> metrics = compute_confusion_metrics(confusion, cases_.positive_class);
  if (!rankings_.empty()) {
    add_ranking_metrics(weights, include_per_class, metrics);
    add_calibration_metrics(weights, metrics);
  }
  return metrics;
}

void ClassificationEvaluator::add_ranking_metrics(std::span<const float> weights, bool include_per_class,
                                                  std::vector<Metric>& metrics) const {
  double auroc = 0;
  double auprc = 0;
  for (const auto& ranking : rankings_) {
    double positive_count = 0;
    double case_count = 0;
    double positives_above = 0;  // cumulative count before the current group of tied scores
    double negatives_above = 0;
    double roc_area = 0;
    double precision_sum = 0;
    for (const RankedCase& ranked_case : ranking) {
      const double weight = weights[ranked_case.index];
      case_count += weight;
      positive_count += ranked_case.is_positive ? weight : 0;
      if (!ranked_case.is_last_in_tie) continue;
      roc_area += (case_count - positive_count - negatives_above) * (positive_count + positives_above) / 2;
      precision_sum += (positive_count - positives_above) * positive_count / std::max(case_count, 1.0);
      positives_above = positive_count;
      negatives_above = case_count - positive_count;
    }
    const Metric class_auroc{"auroc", roc_area / (positive_count * negatives_above)};
    const Metric class_auprc{"auprc", precision_sum / positive_count};
    if (include_per_class)
      append_scoped_metrics(metrics, {class_auroc, class_auprc}, static_cast<int>(&ranking - rankings_.data()));
    auroc += class_auroc.value;
    auprc += class_auprc.value;
  }
  const auto curve_count = static_cast<double>(rankings_.size());
  metrics.push_back({"auroc", auroc / curve_count});
  metrics.push_back({"auprc", auprc / curve_count});
}

void ClassificationEvaluator::add_calibration_metrics(std::span<const float> weights,
                                                      std::vector<Metric>& metrics) const {
  double total = 0;
  double squared_error = 0;
  std::array<double, calibration_bin_count> overconfidence{};
  for (size_t i = 0; i < calibration_terms_.size(); ++i) {
    total += weights[i];
    squared_error += weights[i] * calibration_terms_[i].squared_error;
    overconfidence[calibration_terms_[i].bin_index] += weights[i] * calibration_terms_[i].overconfidence;
  }
  double calibration_error = 0;
  for (const double bin_overconfidence : overconfidence) calibration_error += std::abs(bin_overconfidence);
  metrics.push_back({"brier", squared_error / total});
  metrics.push_back({.name = "ece", .value = calibration_error / total, .has_upward_bootstrap_bias = true});
}

}  // namespace cxrsev
