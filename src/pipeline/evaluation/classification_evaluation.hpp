// Evaluates predicted classes, and formats the metrics.
#pragma once

#include "cxrsev/pipeline/evaluation/evaluation.hpp"
#include "cxrsev/stats/curves.hpp"

namespace cxrsev {

struct ClassificationEvaluation {
  std::string split;
  Strings classes;
  std::string positive_class;
  size_t excluded_count = 0;
  size_t skipped_count = 0;
  std::optional<double> threshold;
  ClassificationMetrics overall;
  std::vector<SubgroupMetrics> subgroups;
  std::vector<Estimate> area_metrics;
  std::vector<OperatingPoint> operating_points;  // only for two classes with probabilities
  std::optional<double> youden_threshold;        // only for the val split, where thresholds may be tuned
  std::optional<GeneralizationGap> generalization_gap;
};

EvaluateResult evaluate_classification(const PredictionSource& source, const EvaluateOptions& options,
                                       const Runtime& runtime);

// classification_formats.cpp defines the stored formats.
Json classification_evaluation_to_json(const ClassificationEvaluation& evaluation);
EvaluationTables build_classification_tables(const ClassificationEvaluation& evaluation);
Table build_confusion_table(const ClassificationEvaluation& evaluation);

// classification_summary.cpp defines the printed format.
std::string format_classification_headline(const ClassificationEvaluation& evaluation);
ResultSummary build_classification_summary(const ClassificationEvaluation& evaluation);

}  // namespace cxrsev
