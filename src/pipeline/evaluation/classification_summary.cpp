// Converts a classification evaluation to the summary that the CLI prints.
#include <fmt/format.h>

#include "classification_evaluation.hpp"
#include "cxrsev/pipeline/evaluation/estimate_formats.hpp"

namespace cxrsev {
namespace {

Table build_per_class_summary_table(const ClassificationEvaluation& evaluation) {
  Table table({"class", "precision", "recall", "f1"});
  for (size_t c = 0; c < evaluation.classes.size(); ++c) {
    Strings cells{evaluation.classes[c]};
    for (const char* name : {"precision", "recall", "f1"}) {
      cells.push_back(format_estimate(*find_estimate(evaluation.overall.per_class_metrics[c], name)));
    }
    table.add_row(cells);
  }
  return table;
}

Table build_subgroup_summary_table(const ClassificationEvaluation& evaluation) {
  const Strings metric_names =
      evaluation.positive_class.empty() ? Strings{"accuracy", "macro_f1"} : Strings{"sensitivity", "specificity"};
  Table table({"subgroup", "images", metric_names[0], metric_names[1]});
  for (const auto& [column, value, subgroup_metrics] : evaluation.subgroups) {
    table.add_row({fmt::format("{} {}", column, value), std::to_string(subgroup_metrics.image_count),
                   format_estimate(*find_estimate(subgroup_metrics.metrics, metric_names[0])),
                   format_estimate(*find_estimate(subgroup_metrics.metrics, metric_names[1]))});
  }
  return table;
}

Table build_gap_summary_table(const GeneralizationGap& gap, const std::vector<Estimate>& external_metrics) {
  Table table({"metric", "internal", "external", "internal minus external"});
  for (const Estimate& difference : gap.differences) {
    table.add_row({difference.name, format_estimate(*find_estimate(gap.internal_metrics, difference.name)),
                   format_estimate(*find_estimate(external_metrics, difference.name)), format_estimate(difference)});
  }
  return table;
}

}  // namespace

std::string format_classification_headline(const ClassificationEvaluation& evaluation) {
  const ClassificationMetrics& overall = evaluation.overall;
  std::string text = fmt::format("Split {}: {} images", evaluation.split, overall.image_count);
  if (overall.patient_count < overall.image_count) text += fmt::format(" of {} patients", overall.patient_count);
  if (!evaluation.positive_class.empty()) text += fmt::format("; the positive class is {}", evaluation.positive_class);
  if (evaluation.threshold) text += fmt::format(", with a probability threshold of {}", *evaluation.threshold);
  if (evaluation.excluded_count > 0) text += fmt::format("; {} more are excluded", evaluation.excluded_count);
  if (overall.uncertain_count > 0)
    text += fmt::format("; uncertain decisions, counted as errors: {}", overall.uncertain_count);
  return text;
}

ResultSummary build_classification_summary(const ClassificationEvaluation& evaluation) {
  const ClassificationMetrics& overall = evaluation.overall;
  ResultSummary summary{{"", build_estimates_summary_table(overall.metrics)},
                        {"\n", build_confusion_table(evaluation)},
                        {"\n", build_per_class_summary_table(evaluation)}};
  if (overall.uncertain_count > 0) {
    summary.push_back({fmt::format("\nThe {} images with a decision (not uncertain):\n",
                                   overall.image_count - overall.uncertain_count),
                       build_estimates_summary_table(overall.non_abstained_metrics)});
  }
  if (!evaluation.area_metrics.empty())
    summary.push_back(
        {"\nArea metrics of the images with an opacity:\n", build_estimates_summary_table(evaluation.area_metrics)});
  if (!evaluation.subgroups.empty()) summary.push_back({"\n", build_subgroup_summary_table(evaluation)});
  if (const auto& gap = evaluation.generalization_gap) {
    summary.push_back({fmt::format("\nGeneralization gap against {} internal images (split {}):\n",
                                   gap->internal_image_count, gap->internal_split),
                       build_gap_summary_table(*gap, overall.metrics)});
  }
  if (evaluation.youden_threshold) {
    summary.push_back(
        {fmt::format("\nSensitivity plus specificity is highest with --threshold {}\n", *evaluation.youden_threshold)});
  }
  return summary;
}

}  // namespace cxrsev
