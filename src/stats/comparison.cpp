#include "cxrsev/stats/comparison.hpp"

#include <algorithm>
#include <cmath>

#include "cxrsev/core/error.hpp"
#include "cxrsev/formats/tables/manifest.hpp"

namespace cxrsev {
namespace {

const Strings compared_metric_names{"accuracy", "balanced_accuracy", "macro_f1", "quadratic_kappa", "auroc"};

// Holds the predictions of two models for the same rows and the same task.
struct PairedCases {
  ClassifiedCases first;
  ClassifiedCases second;
  bool is_binary_detection = false;
};

PairedCases align_to_common_task(const Predictions& first, const Predictions& second) {
  PairedCases paired_cases{first.cases, align_cases(first, second),
                           !std::ranges::is_permutation(first.classes, second.classes)};
  std::array class_names{first.classes, second.classes};
  if (paired_cases.is_binary_detection) {
    const auto first_normal_index = first.find_normal_class_index();
    const auto second_normal_index = second.find_normal_class_index();
    if (!first_normal_index || !second_normal_index) {
      throw InputError("{} and {} have different classes, so both must have the class 'normal'; got [{}] and [{}]",
                       first.name, second.name, join_truncated(first.classes), join_truncated(second.classes));
    }
    paired_cases.first = paired_cases.first.to_binary_detection(*first_normal_index);
    paired_cases.second = paired_cases.second.to_binary_detection(*second_normal_index);
    class_names.fill({normal_label, "not normal"});
  } else if (first.get_positive_class_name() != second.get_positive_class_name()) {
    throw InputError("{} and {} have different positive classes ('{}' and '{}'); set one with --positive", first.name,
                     second.name, first.get_positive_class_name(), second.get_positive_class_name());
  }
  ValidationErrors errors;
  for (size_t row = 0; row < first.table.size(); ++row) {
    const std::string& first_label = class_names[0][paired_cases.first.targets[row]];
    const std::string& second_label = class_names[1][paired_cases.second.targets[row]];
    if (first_label == second_label) continue;
    errors.add("the label of '{}' is {} in {} but {} in {}", first.table.get_column(columns::id)[row], first_label,
               first.name, second_label, second.name);
  }
  errors.throw_if_any();
  return paired_cases;
}

double compute_auroc_difference_p_value(const ClassifiedCases& first, const ClassifiedCases& second,
                                        const RowGroups& patients) {
  if (!first.positive_class || !second.positive_class || first.probabilities.get_row_count() == 0 ||
      second.probabilities.get_row_count() == 0)
    return NAN;
  std::vector<bool> is_positive;
  for (const int target : first.targets) is_positive.push_back(target == *first.positive_class);
  return compute_delong_p_value(first.probabilities.get_column(*first.positive_class),
                                second.probabilities.get_column(*second.positive_class), is_positive, patients);
}

std::vector<Metric> compute_metric_differences(const std::vector<Metric>& first, const std::vector<Metric>& second,
                                               const Strings& metric_names = compared_metric_names) {
  std::vector<Metric> differences;
  for (const std::string& name : metric_names) {
    const auto is_requested_metric = [&](const Metric& metric) {
      return metric.scope == all_cases_scope && metric.name == name;
    };
    const auto first_metric = std::ranges::find_if(first, is_requested_metric);
    const auto second_metric = std::ranges::find_if(second, is_requested_metric);
    if (first_metric != first.end() && second_metric != second.end())
      differences.push_back({name, first_metric->value - second_metric->value});
  }
  return differences;
}

// Returns the patient ids of `first` or, if all are blank, those of `second` in the row order of `first`.
Strings get_paired_patient_ids(const Predictions& first, const Predictions& second) {
  Strings patients = first.get_patient_ids();
  if (!std::ranges::all_of(patients, &std::string::empty)) return patients;
  const Strings second_patients = second.get_patient_ids();
  const auto row_by_id = build_row_index(second.table.get_column(columns::id));
  const Strings& ids = first.table.get_column(columns::id);
  for (size_t row = 0; row < ids.size(); ++row) patients[row] = second_patients[row_by_id.at(ids[row])];
  return patients;
}

PairedComparison compare_model_pair(const Predictions& first, const Predictions& second,
                                    const BootstrapOptions& options) {
  const PairedCases paired_cases = align_to_common_task(first, second);
  const Strings patients = get_paired_patient_ids(first, second);
  const RowGroups groups = group_rows(patients);
  PairedComparison result{
      .first_name = first.name,
      .second_name = second.name,
      .is_binary_detection = paired_cases.is_binary_detection,
      .has_repeated_patients = groups.group_count < patients.size(),
      .delong_p = compute_auroc_difference_p_value(paired_cases.first, paired_cases.second, groups)};
  std::vector<int> outcomes;
  for (size_t row = 0; row < patients.size(); ++row) {
    const bool is_first_correct = paired_cases.first.predicted[row] == paired_cases.first.targets[row];
    const bool is_second_correct = paired_cases.second.predicted[row] == paired_cases.second.targets[row];
    outcomes.push_back(static_cast<int>(is_first_correct) - static_cast<int>(is_second_correct));
    if (is_first_correct != is_second_correct)
      ++(is_first_correct ? result.only_first_correct_count : result.only_second_correct_count);
  }
  result.mcnemar_p = compute_clustered_mcnemar_p_value(outcomes, groups);
  const ClassificationEvaluator first_evaluator(paired_cases.first);
  const ClassificationEvaluator second_evaluator(paired_cases.second);
  result.differences = estimate_metrics(
      [&](std::span<const float> weights) {
        return compute_metric_differences(first_evaluator.compute_detailed_metrics(weights),
                                          second_evaluator.compute_detailed_metrics(weights));
      },
      patients, options);
  return result;
}

}  // namespace

ClassifiedCases align_cases(const Predictions& first, const Predictions& second) {
  const auto row_by_id = build_row_index(second.table.get_column(columns::id));
  RowIndices rows;
  for (const std::string& id : first.table.get_column(columns::id)) {
    if (const auto match = row_by_id.find(id); match != row_by_id.end()) rows.push_back(match->second);
  }
  if (rows.size() != first.table.size() || rows.size() != second.table.size()) {
    throw InputError(
        "a paired test needs the same images, but {} has {} images ({} split), {} has {} ({} split), and {} ids are in "
        "both",
        first.name, first.table.size(), first.split, second.name, second.table.size(), second.split, rows.size());
  }
  return second.cases.select_rows(rows);
}

std::vector<PairedComparison> compare_pairs(std::span<const Predictions> models,
                                            const std::vector<std::pair<size_t, size_t>>& pairs,
                                            PValueCorrection correction, const BootstrapOptions& options) {
  std::vector<PairedComparison> results;
  for (const auto& [first, second] : pairs)
    results.push_back(compare_model_pair(models[first], models[second], options));
  const auto adjust_field = [&](auto raw_field, auto adjusted_field) {
    std::vector<double> p_values;
    for (const PairedComparison& result : results) p_values.push_back(result.*raw_field);
    p_values = adjust_p_values(p_values, correction);
    for (size_t i = 0; i < results.size(); ++i) results[i].*adjusted_field = p_values[i];
  };
  adjust_field(&PairedComparison::mcnemar_p, &PairedComparison::mcnemar_p_adjusted);
  adjust_field(&PairedComparison::delong_p, &PairedComparison::delong_p_adjusted);
  return results;
}

GeneralizationGap compute_generalization_gap(const Predictions& internal, const Predictions& external,
                                             const BootstrapOptions& options) {
  if (!std::ranges::is_permutation(internal.classes, external.classes) ||
      internal.get_positive_class_name() != external.get_positive_class_name()) {
    throw InputError("the generalization gap requires the same classes and positive class, but {} has {} and {} has {}",
                     internal.name, join_truncated(internal.classes), external.name, join_truncated(external.classes));
  }
  // Prefix the patient ids by cohort, since two data sets may use the same id for different patients.
  Strings patients;
  for (const Predictions* cohort : {&internal, &external}) {
    for (const std::string& patient : cohort->get_patient_ids())
      patients.push_back(patient.empty() ? "" : (cohort == &internal ? "i" : "e") + patient);
  }
  const ClassificationEvaluator internal_evaluator(internal.cases);
  const ClassificationEvaluator external_evaluator(external.cases);
  const size_t internal_count = internal.table.size();
  const Strings metric_names{"accuracy", "balanced_accuracy", "sensitivity", "specificity", "macro_f1", "auroc"};
  const auto compute_gaps = [&](std::span<const float> weights) {
    return compute_metric_differences(internal_evaluator.compute_metrics(weights.first(internal_count)),
                                      external_evaluator.compute_metrics(weights.subspan(internal_count)),
                                      metric_names);
  };
  return {internal.split, internal_count,
          compute_classification_metrics(internal.cases, internal.get_patient_ids(), options).metrics,
          estimate_metrics(compute_gaps, patients, options)};
}

std::vector<std::pair<size_t, size_t>> list_index_pairs(size_t count) {
  std::vector<std::pair<size_t, size_t>> pairs;
  for (size_t first = 0; first < count; ++first) {
    for (size_t second = first + 1; second < count; ++second) pairs.emplace_back(first, second);
  }
  return pairs;
}

}  // namespace cxrsev
