#include "variant_tables.hpp"

#include <algorithm>
#include "cxrsev/stats/distribution.hpp"
#include "report/render/table_cells.hpp"

namespace cxrsev {
namespace {

void add_ablation_rows(const EvaluatedModel& reference_model, const std::vector<ModelVariant>& variants,
                       const BootstrapOptions& bootstrap, ReportTable& table) {
  std::vector<const ModelVariant*> ablations;
  std::vector<Predictions> models{reference_model.predictions};
  std::vector<std::pair<size_t, size_t>> pairs;
  for (const ModelVariant& variant : variants) {
    if (variant.reference_model != &reference_model || variant.changed_settings.empty()) continue;
    ablations.push_back(&variant);
    pairs.emplace_back(models.size(), 0);
    models.push_back(variant.model->predictions);
  }
  if (ablations.empty()) return;
  table.rows.push_back({create_text_cell(reference_model.predictions.name),
                        create_text_cell("none"),
                        create_estimate_cell(reference_model.get_accuracy()),
                        {},
                        {}});
  const auto comparisons = compare_pairs(models, pairs, PValueCorrection::bonferroni, bootstrap);
  for (size_t i = 0; i < ablations.size(); ++i) {
    table.rows.push_back({create_text_cell(comparisons[i].first_name), create_text_cell(ablations[i]->changed_settings),
                          create_estimate_cell(ablations[i]->model->get_accuracy()),
                          create_metric_cell(comparisons[i].differences, "accuracy"),
                          create_p_value_cell(comparisons[i].mcnemar_p_adjusted)});
  }
}

void add_seed_statistics_row(const EvaluatedModel& reference_model, const std::vector<ModelVariant>& variants,
                             ReportTable& table) {
  std::vector<double> accuracies{reference_model.get_accuracy().value};
  for (const ModelVariant& variant : variants) {
    if (variant.reference_model == &reference_model && variant.changed_settings.empty())
      accuracies.push_back(variant.model->get_accuracy().value);
  }
  if (accuracies.size() == 1) return;
  table.rows.push_back(
      {create_text_cell(reference_model.predictions.name), create_count_cell(accuracies.size()),
       create_number_cell(mean(accuracies), 4), create_number_cell(compute_standard_deviation(accuracies), 4),
       create_number_cell(std::ranges::min(accuracies), 4), create_number_cell(std::ranges::max(accuracies), 4)});
}

}  // namespace

std::vector<ReportTable> build_variant_tables(const std::vector<ModelVariant>& variants,
                                              const BootstrapOptions& bootstrap) {
  ReportTable ablation_table{"ablation",
                             "Each reference model, followed by its variants with different settings. McNemar's test "
                             "compares a variant with its reference model, with Bonferroni's correction.",
                             {create_report_column("model"),
                              create_report_column("change"),
                              create_report_column("accuracy"),
                              {"difference", "Difference in accuracy"},
                              {"mcnemar_p_adjusted", "McNemar p"}}};
  ReportTable seed_table{"seeds", "Accuracy over training seeds, with the sample standard deviation.",
                         create_report_columns({"model", "seeds", "mean", "deviation", "lowest", "highest"})};
  std::vector<const EvaluatedModel*> reference_models;
  for (const ModelVariant& variant : variants) {
    if (std::ranges::count(reference_models, variant.reference_model) > 0) continue;
    reference_models.push_back(variant.reference_model);
    add_ablation_rows(*variant.reference_model, variants, bootstrap, ablation_table);
    add_seed_statistics_row(*variant.reference_model, variants, seed_table);
  }
  return {ablation_table, seed_table};
}

}  // namespace cxrsev
