// Evaluates the stored classification predictions and their shortcut baselines.
#pragma once

#include "cxrsev/report/collect/results_directory.hpp"
#include "cxrsev/report/options.hpp"
#include "cxrsev/stats/comparison.hpp"
#include "cxrsev/stats/shortcuts.hpp"

namespace cxrsev {

// The results of one classifier on one split.
struct EvaluatedModel {
  Predictions predictions;
  bool is_reported_in_detail = true;  // if false, the model appears only as a row of the summary tables
  bool has_training_overlap = false;  // true if its table or the manifest assigns any image to train or val
  ClassificationMetrics classification_metrics;
  std::vector<SubgroupMetrics> subgroups;
  std::vector<Estimate> area_metrics;
  std::vector<Shortcut> baselines;
  std::string run_name;  // the run that made the predictions; empty if unknown
  std::optional<GeneralizationGap> generalization_gap;

  const Estimate& get_accuracy() const { return *find_estimate(classification_metrics.metrics, "accuracy"); }
};

// Returns one model for each table and reported split, with test splits first. Appends to `warnings` if it excludes a
// table or some of its rows.
std::vector<EvaluatedModel> evaluate_stored_predictions(const ResultsDirectory& results,
                                                        const ReportContentOptions& options, Strings& warnings);

}  // namespace cxrsev
