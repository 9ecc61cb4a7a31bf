#include "warnings.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace cxrsev {
namespace {

bool outperforms_baselines(const EvaluatedModel& model) {
  const double lower_bound = find_estimate(model.classification_metrics.metrics, "balanced_accuracy")->interval.low;
  return std::ranges::all_of(model.baselines,
                             [&](const Shortcut& baseline) { return lower_bound > baseline.balanced_accuracy.value; });
}

bool has_small_class(const EvaluatedModel& model) {
  const ConfusionMatrix confusion(model.predictions.cases);
  for (int class_index = 0; class_index < confusion.class_count(); ++class_index) {
    if (confusion.get_target_total(class_index) < 30) return true;
  }
  return false;
}

void add_input_warnings(const ReportData& data, Strings& warnings) {
  const ResultsDirectory& results = data.results;
  if (results.is_synthetic)
    warnings.emplace_back("The data is synthetic: these results do not apply to real radiographs.");
  if ((results.classification_predictions.empty() && results.regression_predictions.empty()) ||
      !results.unrecognized_tables.empty()) {
    warnings.push_back(fmt::format("{}; predictions need the columns id, label, and p_CLASS or decision.",
                                   results.unrecognized_tables.empty()
                                       ? "No predictions were found"
                                       : "Unrecognized tables: " + join_truncated(results.unrecognized_tables)));
  }
  if (data.audit) {
    std::ranges::copy(format_audit_findings(*data.audit), std::back_inserter(warnings));
    if (!data.audit->duplicates)
      warnings.emplace_back("Duplicate images and file formats are unchecked; cxrsev audit --out stores both.");
  } else if (!results.classification_predictions.empty() || results.regression_predictions.empty()) {
    warnings.emplace_back("No manifest was found, so leakage and shortcuts are unchecked; pass one with --manifest.");
  }
}

void add_classifier_warnings(const std::vector<EvaluatedModel>& models, Strings& warnings) {
  const auto warn_if = [&](const auto& predicate, const char* message) {
    Strings model_titles;
    for (const EvaluatedModel& model : models) {
      if (predicate(model))
        model_titles.push_back(fmt::format("{} ({})", model.predictions.name, model.predictions.split));
    }
    if (!model_titles.empty()) warnings.push_back(fmt::format("{}: {}.", message, join(model_titles)));
  };
  warn_if(
      [](const EvaluatedModel& model) { return !outperforms_baselines(model); },
      "The confidence interval of balanced accuracy is not above every single-attribute baseline, such as the view");
  warn_if([](const EvaluatedModel& model) { return model.has_training_overlap; },
          "Optimistic bias from evaluating on images used for training, model selection or threshold selection");
  warn_if([](const EvaluatedModel& model) { return has_few_patients(model.predictions.get_patient_ids()); },
          "A few patients account for many of the images, so the confidence intervals are unreliable");
  warn_if(has_small_class, "A class has fewer than 30 images, so the confidence intervals are wide and approximate");
}

}  // namespace

Strings collect_report_warnings(const ReportData& data) {
  Strings warnings;
  add_input_warnings(data, warnings);
  add_classifier_warnings(data.classification_models, warnings);
  for (const StoredRun& run : data.results.runs) {
    if (run.summary.empty()) warnings.push_back(run.model.name + " has not finished training.");
    if (to_lower(run.config.model.weights.location).find("rad-dino") != std::string::npos)
      warnings.push_back(run.model.name +
                         " was initialized from RAD-DINO, whose pretraining data includes the NIH images that the RSNA "
                         "images are drawn from.");
  }
  return warnings;
}

}  // namespace cxrsev
