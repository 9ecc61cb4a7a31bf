// Builds the comparison sections: one for each group of classifiers that were evaluated on the same images.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "cxrsev/core/error.hpp"
#include "cxrsev/formats/tables/manifest.hpp"
#include "cxrsev/stats/comparison.hpp"
#include "report/render/table_cells.hpp"
#include "section.hpp"
#include "variant_tables.hpp"

namespace cxrsev {
namespace {

// The model count is limited because each pair of models needs its own bootstrap and its own table row.
constexpr size_t max_compared_model_count = 12;

// Adds a row for all cases and, if the model abstained on any, a row for the remaining cases.
void add_triage_rows(ReportTable& table, const std::string& name, const ClassificationMetrics& results) {
  const Estimate* uncertain_fraction = find_estimate(results.metrics, "uncertain_share");
  add_metric_row(table,
                 {create_text_cell(name), create_text_cell("all"), create_count_cell(results.image_count),
                  uncertain_fraction != nullptr ? create_estimate_cell(*uncertain_fraction) : create_number_cell(0, 3)},
                 results.metrics);
  if (results.uncertain_count == 0) return;
  add_metric_row(table,
                 {create_text_cell(name), create_text_cell("decided"),
                  create_count_cell(results.image_count - results.uncertain_count)},
                 results.non_abstained_metrics);
}

// Returns the metrics of `model` on the binary task of normal against any tier, which both binary and graded models
// support. `graded_predictions` supplies the true tiers.
ClassificationMetrics compute_triage_detection_metrics(const Predictions& graded_predictions, const Predictions& model,
                                                       int normal_class_index, const BootstrapOptions& bootstrap) {
  ClassifiedCases cases = align_cases(graded_predictions, model).to_binary_detection(normal_class_index);
  cases.grades = {0, 1};
  const Strings patients = graded_predictions.get_patient_ids();
  ClassificationMetrics results = compute_classification_metrics(cases, patients, bootstrap);

  RowIndices severe_rows;
  Strings severe_patients;
  for (size_t row = 0; row < patients.size(); ++row) {
    if (graded_predictions.cases.grades[graded_predictions.cases.targets[row]] !=
        std::ranges::max(graded_predictions.cases.grades))
      continue;
    severe_rows.push_back(row);
    severe_patients.push_back(patients[row]);
  }
  if (severe_rows.empty()) return results;
  const ClassificationMetrics severe_results =
      compute_classification_metrics(cases.select_rows(severe_rows), severe_patients, bootstrap);
  const auto add_severe_sensitivity = [](std::vector<Estimate>& estimates,
                                         const std::vector<Estimate>& severe_estimates) {
    estimates.emplace_back(*find_estimate(severe_estimates, "sensitivity")).name = "severe_detected";
  };
  add_severe_sensitivity(results.metrics, severe_results.metrics);
  add_severe_sensitivity(results.non_abstained_metrics, severe_results.uncertain_count > 0
                                                            ? severe_results.non_abstained_metrics
                                                            : severe_results.metrics);
  return results;
}

std::vector<ReportTable> build_triage_tables(const std::string& split, const std::vector<const EvaluatedModel*>& models,
                                             const BootstrapOptions& bootstrap) {
  const auto is_graded = [](const EvaluatedModel* model) { return !model->predictions.cases.grades.empty(); };
  const auto graded_model = std::ranges::find_if(models, is_graded);
  if (graded_model == models.end()) return {};
  const auto create_table = [&](const char* id_prefix, const char* caption, Strings column_keys) {
    column_keys.insert(column_keys.begin(), {"model", "cases", "images", "uncertain_share"});
    return ReportTable{id_prefix + split,
                       caption + std::string(" In the rows for all cases, an uncertain prediction counts as an error: "
                                             "over-triage for a normal image, and under-triage otherwise."),
                       create_report_columns(column_keys), /*key_column_count=*/2};
  };
  ReportTable grading_table =
      create_table("grading-", "Severity tier classification.",
                   {"accuracy", "macro_f1", "quadratic_kappa", "severe_sensitivity", "under_triage", "over_triage"});
  ReportTable detection_table =
      create_table("detection-", "Detection of any tier against normal.",
                   {"sensitivity", "specificity", "severe_detected", "under_triage", "over_triage"});
  for (const EvaluatedModel* evaluated_model : models) {
    const Predictions& predictions = evaluated_model->predictions;
    if (is_graded(evaluated_model))
      add_triage_rows(grading_table, predictions.name, evaluated_model->classification_metrics);
    if (const auto normal_class_index = predictions.find_normal_class_index())
      add_triage_rows(
          detection_table, predictions.name,
          compute_triage_detection_metrics((*graded_model)->predictions, predictions, *normal_class_index, bootstrap));
  }
  return {grading_table, detection_table};
}

ReportTable build_paired_test_table(const std::string& split, const std::vector<Predictions>& models,
                                    const BootstrapOptions& bootstrap) {
  const auto pairs = compare_pairs(models, list_index_pairs(models.size()), PValueCorrection::bonferroni, bootstrap);
  const bool has_repeated_patients = std::ranges::any_of(pairs, &PairedComparison::has_repeated_patients);
  ReportTable table{
      "paired-" + split,
      fmt::format("Paired tests, with Bonferroni's correction. Differences are the first minus the second.{}",
                  has_repeated_patients
                      ? " Images share patients, so the intervals and the tests are clustered by patient."
                      : ""),
      create_report_columns({"first", "second", "task"}), /*key_column_count=*/2};
  table.columns.insert(table.columns.end(), {{"only_first_right", "Only the first correct"},
                                             {"only_second_right", "Only the second correct"},
                                             {"mcnemar_p", "McNemar p, uncorrected"},
                                             {"mcnemar_p_adjusted", "McNemar p"},
                                             {"delong_p_adjusted", "DeLong p"},
                                             {"accuracy", "Difference in accuracy"},
                                             {"quadratic_kappa", "Difference in quadratic kappa"},
                                             {"auroc", "Difference in AUROC"}});

  for (const PairedComparison& pair : pairs) {
    add_metric_row(table,
                   {create_text_cell(pair.first_name), create_text_cell(pair.second_name),
                    create_text_cell(pair.is_binary_detection ? "normal or not" : "all classes"),
                    create_count_cell(pair.only_first_correct_count), create_count_cell(pair.only_second_correct_count),
                    create_p_value_cell(pair.mcnemar_p), create_p_value_cell(pair.mcnemar_p_adjusted),
                    create_p_value_cell(pair.delong_p_adjusted)},
                   pair.differences);
  }
  return table;
}

// Returns a table with no rows if any model predicts grades, because build_triage_tables() covers that case.
ReportTable build_model_ranking_table(const std::string& split, std::vector<const EvaluatedModel*> models) {
  ReportTable table{"ranking-" + split,
                    "Models sorted by accuracy. The rank alone does not justify selecting a model; the paired tests "
                    "show which differences are significant.",
                    create_report_columns({"model", "accuracy", "macro_precision", "macro_recall", "macro_f1",
                                           "sensitivity", "specificity", "auroc"})};
  if (std::ranges::any_of(models, [](const EvaluatedModel* model) { return !model->predictions.cases.grades.empty(); }))
    return table;
  std::ranges::stable_sort(models, {}, [](const EvaluatedModel* model) { return -model->get_accuracy().value; });
  for (const EvaluatedModel* model : models)
    add_metric_row(table, {create_text_cell(model->predictions.name)}, model->classification_metrics.metrics);
  return table;
}

// Compares `models`, which were evaluated on the same images. Throws InputError if their labels disagree.
ReportSection build_comparison_section(const std::vector<const EvaluatedModel*>& models,
                                       const BootstrapOptions& bootstrap) {
  std::vector<Predictions> predictions;
  for (const EvaluatedModel* model : models) predictions.push_back(model->predictions);
  const std::string& split = predictions.front().split;
  // The paired tests run first, because they check that the labels agree.
  const ReportTable paired_tests = build_paired_test_table(split, predictions, bootstrap);
  ReportSection section{.title = fmt::format("Models on the same {} images ({} split)",
                                             create_count_cell(predictions.front().table.size()).display_text, split),
                        .tables = build_triage_tables(split, models, bootstrap)};
  section.tables.insert(section.tables.end(), {build_model_ranking_table(split, models), paired_tests});
  return section;
}

// Groups the models that are reported in detail by their set of image ids, in order of first appearance.
std::vector<std::vector<const EvaluatedModel*>> group_models_by_images(const std::vector<EvaluatedModel>& models) {
  std::vector<Strings> ids_by_group;
  std::vector<std::vector<const EvaluatedModel*>> groups;
  for (const EvaluatedModel& model : models) {
    if (!model.is_reported_in_detail) continue;
    Strings ids = model.predictions.table.get_column(columns::id);
    std::ranges::sort(ids);
    const size_t group_index = std::ranges::find(ids_by_group, ids) - ids_by_group.begin();
    if (group_index == ids_by_group.size()) ids_by_group.push_back(std::move(ids));
    groups.resize(ids_by_group.size());
    groups[group_index].push_back(&model);
  }
  return groups;
}

}  // namespace

// NOLINTNEXTLINE(misc-use-internal-linkage): registry.cpp declares it
void add_comparison_sections(const ReportData& data, ReportDocument& document) {
  for (auto& group : group_models_by_images(data.classification_models)) {
    if (group.size() == 1 && group.front()->predictions.cases.grades.empty()) continue;
    const std::vector<ModelVariant> variants = find_model_variants(group, data.results.runs);
    if (group.size() > max_compared_model_count) {
      for (const ModelVariant& variant : variants) std::erase(group, variant.model);
    }
    try {
      if (group.size() > max_compared_model_count)
        throw InputError("there are more than {} models; cxrsev compare has no limit", max_compared_model_count);
      document.add_section(build_comparison_section(group, data.options.bootstrap));
      document.add_section(
          {.title = "Ablations and seeds", .tables = build_variant_tables(variants, data.options.bootstrap)});
    } catch (const InputError& error) {
      document.add_section({.title = "Models on the same images",
                            .paragraphs = {fmt::format("The models were not compared: {}.", error.what())}});
    }
  }
}

}  // namespace cxrsev
