#include "regression_results.hpp"

#include <algorithm>

#include "cxrsev/cohort/leakage_checker.hpp"
#include "cxrsev/core/error.hpp"
#include "cxrsev/formats/tables/manifest.hpp"
#include "cxrsev/pipeline/evaluation/regression_evaluation.hpp"
#include "cxrsev/stats/classification_metrics.hpp"
#include "stored_predictions.hpp"

namespace cxrsev {
namespace {

// Returns the run that made the predictions named `table_name`, or null if it is unknown or not in `results`.
const StoredRun* find_regression_run(const ResultsDirectory& results, const std::string& table_name) {
  const auto stored = std::ranges::find(results.regression_predictions, table_name, &StoredPredictions::name);
  return find_stored_run(results.runs, stored->run_name);
}

RegressionContext create_stored_regression_context(const ResultsDirectory& results, const StoredRun* run) {
  if (run == nullptr) return {};
  return create_regression_context(
      run->card, std::ranges::find(results.regression_predictions, run->model.name, &StoredPredictions::name)->table);
}

// Returns the reason why the metrics of `model` may not generalize to new patients, or an empty string.
// `all_predictions` is the stored table with all of its splits.
std::string format_reliability_warning(const RegressionMetrics& model, const Table& all_predictions,
                                       const StoredRun* run) {
  const Strings patients = model.table.get_column_or_blank(columns::patient);
  if (contains({"train", "val"}, model.split))
    return "Optimistic bias from evaluating on images used for training or model selection";
  if (count_values(patients).empty()) return "No patient ids are recorded, so leakage between splits is unchecked";
  Table rows = model.table;
  if (run != nullptr) {
    LeakageChecker checker;
    checker.add_cohort(run->cohort);
    checker.mark_overlaps(rows);
  }
  const LeakageReport leakage = find_leakage(rows);
  if (compute_shared_patient_fraction(all_predictions, model.split) > 0 || leakage.shared_patient_count > 0 ||
      !leakage.leaked_rows.empty())
    return "Optimistic bias from patients shared with the training or validation split";
  return has_few_patients(patients)
             ? "A few patients account for many of the images, so the confidence intervals are unreliable"
             : "";
}

}  // namespace

std::vector<RegressionMetrics> evaluate_stored_regression_predictions(const ResultsDirectory& results,
                                                                      const BootstrapOptions& bootstrap,
                                                                      Strings& warnings) {
  std::vector<RegressionMetrics> models;
  std::map<std::string, Strings> model_titles_by_warning;
  for (const StoredPredictions& stored : results.regression_predictions) {
    const StoredRun* run = find_regression_run(results, stored.name);
    try {
      for (const std::string& split : list_reported_splits(stored.table)) {
        RegressionMetrics& model = models.emplace_back(
            evaluate_regression_table(stored.table, split, create_stored_regression_context(results, run), bootstrap));
        model.name = stored.name;
        model_titles_by_warning[format_reliability_warning(model, stored.table, run)].push_back(
            fmt::format("{} ({})", model.name, model.split));
      }
    } catch (const InputError& error) {
      warnings.push_back(warn_table_excluded(stored, error.what()));
    }
  }
  model_titles_by_warning.erase("");
  for (const auto& [reason, model_titles] : model_titles_by_warning)
    warnings.push_back(fmt::format("{}: {}.", reason, join(model_titles)));
  std::ranges::stable_partition(models, [](const RegressionMetrics& model) { return model.split == "test"; });
  return models;
}

std::vector<ModalityAblation> find_modality_ablations(const ResultsDirectory& results,
                                                      const std::vector<RegressionMetrics>& models) {
  std::vector<Strings> group_keys;
  std::vector<ModalityAblation> ablations;
  for (const RegressionMetrics& model : models) {
    const StoredRun* run = find_regression_run(results, model.name);
    if (run == nullptr || run->card.spec.encoder.empty() || model.targets.size() != run->card.targets.size()) continue;
    Strings group_key = model.table.get_column(columns::id);
    std::ranges::sort(group_key);
    group_key.insert(group_key.end(), {model.split, join(run->cohort.get_column(columns::hash))});
    for (const auto& [setting, value] : run->model.settings) {
      if (setting != "model.modalities") group_key.push_back(value);
    }
    const size_t group_index = std::ranges::find(group_keys, group_key) - group_keys.begin();
    if (group_index == group_keys.size()) group_keys.push_back(std::move(group_key));
    ablations.resize(group_keys.size());
    ablations[group_index].metrics_by_modalities.emplace_back(run->model.settings.at("model.modalities"), &model);
  }
  for (auto& [members] : ablations)
    std::ranges::stable_sort(members, {}, [](const auto& member) { return find_index(modality_names, member.first); });
  std::erase_if(ablations, [](const ModalityAblation& ablation) {
    return ablation.metrics_by_modalities.front().first == ablation.metrics_by_modalities.back().first;
  });
  return ablations;
}

}  // namespace cxrsev
