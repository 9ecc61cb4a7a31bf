// Builds the Modalities section, which compares regression models that differ only in their input modalities.
#include "report/analysis/regression_results.hpp"
#include "report/render/table_cells.hpp"
#include "section.hpp"

namespace cxrsev {

// NOLINTNEXTLINE(misc-use-internal-linkage): registry.cpp declares it
void add_modality_ablation_section(const ReportData& data, ReportDocument& document) {
  ReportTable table{"modalities",
                    "Models that differ only in the modalities that they fuse. Each difference is relative to the "
                    "first model of its group, on paired bootstrap resamples; its interval excludes the variance "
                    "between training runs. Adding a modality also adds its fusion layers.",
                    create_report_columns({"model", "split", "target", "modalities", "images", "mae", "rmse"}),
                    /*key_column_count=*/3};
  table.columns.insert(table.columns.end(), {{"pearson", "Pearson's r"}, {"difference", "Difference in MAE"}});
  for (const ModalityAblation& ablation : find_modality_ablations(data.results, data.regression_models)) {
    const RegressionMetrics& reference_model = *ablation.metrics_by_modalities.front().second;
    for (size_t i = 0; i < reference_model.targets.size(); ++i) {
      for (const auto& [modalities, model] : ablation.metrics_by_modalities) {
        const std::string& target_name = model->targets[i].estimates.target;
        std::vector<Estimate> estimates = model->targets[i].metrics;
        if (model != &reference_model)
          estimates.push_back(estimate_mae_difference(*model, reference_model, target_name, data.options.bootstrap));
        add_metric_row(table,
                       {create_text_cell(model->name), create_text_cell(model->split), create_text_cell(target_name),
                        create_text_cell(modalities), create_count_cell(model->table.size())},
                       estimates);
      }
    }
  }
  document.add_section({.title = "Modalities", .tables = {table}});
}

}  // namespace cxrsev
