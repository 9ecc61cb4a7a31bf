// Builds the External evaluation section: the generalization gap between internal and external data.
#include "report/render/chart.hpp"
#include "report/render/table_cells.hpp"
#include "section.hpp"

namespace cxrsev {

// NOLINTNEXTLINE(misc-use-internal-linkage): registry.cpp declares it
void add_external_evaluation_section(const ReportData& data, ReportDocument& document) {
  ReportTable table{
      "external",
      "Performance on an external data set, without retraining. Each gap is internal minus external. Accuracy also "
      "depends on the class prevalence; balanced accuracy does not.",
      create_report_columns({"model", "images", "internal_split", "internal_accuracy", "external_accuracy",
                             "accuracy_gap", "balanced_accuracy_gap", "sensitivity", "specificity", "auroc"})};
  Strings model_names;
  std::vector<std::array<Estimate, 2>> accuracies;  // internal, external
  for (const EvaluatedModel& model : data.classification_models) {
    if (!model.generalization_gap) continue;
    add_metric_row(table,
                   {create_text_cell(model_names.emplace_back(model.predictions.name)),
                    create_count_cell(model.classification_metrics.image_count),
                    create_text_cell(model.generalization_gap->internal_split),
                    create_metric_cell(model.generalization_gap->internal_metrics, "accuracy"),
                    create_estimate_cell(model.get_accuracy()),
                    create_metric_cell(model.generalization_gap->differences, "accuracy"),
                    create_metric_cell(model.generalization_gap->differences, "balanced_accuracy")},
                   model.classification_metrics.metrics);
    accuracies.push_back(
        {*find_estimate(model.generalization_gap->internal_metrics, "accuracy"), model.get_accuracy()});
  }
  if (model_names.empty()) return;

  Chart chart(Axis::create_categorical("Model", model_names), Axis::create_unit_interval("Accuracy"),
              std::max(340.0, 40 * static_cast<double>(model_names.size())));
  for (size_t i = 0; i < model_names.size(); ++i) {
    for (const size_t cohort_index : {0, 1}) {
      const Estimate& accuracy = accuracies[i][cohort_index];
      const double x = static_cast<double>(i) + (cohort_index == 0 ? -0.12 : 0.12);
      chart.draw_line({.color_index = cohort_index}, {{x, accuracy.interval.low}, {x, accuracy.interval.high}});
      chart.draw_markers({cohort_index == 0 ? "internal" : "external", cohort_index}, {{x, accuracy.value}});
    }
  }
  document.add_section(
      {.title = "External evaluation",
       .tables = {table},
       .figures = {chart.render_figure("external", "Internal and external accuracy, with 95% intervals.")}});
}

}  // namespace cxrsev
