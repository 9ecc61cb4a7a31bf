// Builds the Regression and segmentation section: errors, uncertainty metrics, interval coverage and Dice coefficients.
#include <fmt/format.h>

#include <algorithm>

#include "cxrsev/stats/regression.hpp"
#include "report/render/chart.hpp"
#include "report/render/table_cells.hpp"
#include "section.hpp"

namespace cxrsev {
namespace {

std::vector<ReportCell> create_target_key_cells(const RegressionMetrics& model, const TargetMetrics& target) {
  return {create_text_cell(model.name), create_text_cell(model.split), create_text_cell(target.estimates.target)};
}

// Returns a table with one row for each model and target that has any of `metric_columns`.
ReportTable build_regression_metrics_table(const std::vector<RegressionMetrics>& models, const char* id,
                                           const char* caption, const std::vector<ReportColumn>& metric_columns) {
  ReportTable table{id, caption, create_report_columns({"model", "split", "target", "images"}), /*key_column_count=*/3};
  std::ranges::copy(metric_columns, std::back_inserter(table.columns));
  for (const RegressionMetrics& model : models) {
    for (const TargetMetrics& target : model.targets) {
      if (std::ranges::none_of(metric_columns, [&](const ReportColumn& column) {
            return find_estimate(target.metrics, column.key) != nullptr;
          }))
        continue;
      std::vector<ReportCell> cells = create_target_key_cells(model, target);
      cells.push_back(create_count_cell(model.table.size()));
      add_metric_row(table, cells, target.metrics);
    }
  }
  return table;
}

ReportTable build_interval_coverage_table(const std::vector<RegressionMetrics>& models) {
  ReportTable table{"coverage",
                    "Coverage of the prediction intervals: a normal interval from the model's predicted variance "
                    "(uncalibrated), and that interval rescaled on the validation split (calibrated).",
                    create_report_columns({"model", "split", "target", "level", "as_given", "calibrated", "width"}),
                    /*key_column_count=*/4};
  for (const RegressionMetrics& model : models) {
    for (const TargetMetrics& target : model.targets) {
      for (const auto& [level, estimates] : target.coverage) {
        std::vector<ReportCell> cells = create_target_key_cells(model, target);
        cells.push_back(create_number_cell(level, 2));
        if (model.split != "val") add_metric_row(table, cells, estimates);
      }
    }
  }
  return table;
}

ReportTable build_segmentation_metrics_table(const std::vector<RegressionMetrics>& models) {
  ReportTable table{"masks", "The mean Dice coefficient of each image's lung mask.",
                    create_report_columns({"model", "split", "images", "dice"}), /*key_column_count=*/2};
  for (const RegressionMetrics& model : models) {
    if (model.targets.empty())
      add_metric_row(
          table, {create_text_cell(model.name), create_text_cell(model.split), create_count_cell(model.table.size())},
          model.metrics);
  }
  return table;
}

Chart build_agreement_chart(const TargetMetrics& target) {
  constexpr size_t max_point_count = 2000;
  const std::vector<double>& estimates = target.estimates.values;
  const double low = std::min(std::ranges::min(target.target_values), std::ranges::min(estimates));
  const double high = std::max(std::ranges::max(target.target_values), std::ranges::max(estimates));
  Chart chart(Axis::create_linear("True score", low, high), Axis::create_linear("Predicted score", low, high), 260,
              260);
  chart.draw_line({"identity", gray_color_index}, {{low, low}, {high, high}});
  std::vector<ChartPoint> points;
  for (size_t row = 0; row < estimates.size(); row += 1 + (estimates.size() - 1) / max_point_count)
    points.push_back({target.target_values[row], estimates[row]});
  chart.draw_markers({.uses_alternate_style = true}, points);
  return chart;
}

Chart build_sparsification_chart(const TargetMetrics& target) {
  const auto to_chart_points = [](const std::vector<double>& curve) {
    std::vector<ChartPoint> points;
    for (const double error : curve)
      points.push_back({100.0 * static_cast<double>(points.size()) / Sparsification::step_count, error});
    return points;
  };
  Chart chart(Axis::create_linear("Images removed (%)", 0, 100),
              Axis::create_linear("MAE of the remaining images", 0, std::ranges::max(target.sparsification_curve)));
  chart.draw_line({"random order", gray_color_index},
                  to_chart_points(std::vector(target.oracle_curve.size(), target.oracle_curve.front())));
  chart.draw_line({"most uncertain first", 0}, to_chart_points(target.sparsification_curve));
  chart.draw_line({"largest error first (oracle)", 1, true}, to_chart_points(target.oracle_curve));
  return chart;
}

void add_regression_figures(const RegressionMetrics& model, std::vector<ReportFigure>& figures) {
  for (const TargetMetrics& target : model.targets) {
    const std::string id_suffix = fmt::format("-{}-{}-{}", model.name, model.split, target.estimates.target);
    const std::string title = fmt::format("{} ({}), {}: ", model.name, model.split, target.estimates.target);
    figures.push_back(build_agreement_chart(target).render_figure(
        "agreement" + id_suffix, title + "predicted against true scores, for up to 2,000 images."));
    if (target.sparsification_curve.empty()) continue;
    figures.push_back(build_sparsification_chart(target).render_figure(
        "sparsification" + id_suffix, title + "sparsification curves of the MAE as images are removed."));
  }
}

}  // namespace

// NOLINTNEXTLINE(misc-use-internal-linkage): registry.cpp declares it
void add_regression_section(const ReportData& data, ReportDocument& document) {
  const std::vector<RegressionMetrics>& models = data.regression_models;
  ReportSection section{
      .title = "Regression and segmentation",
      .tables = {build_regression_metrics_table(models, "scores", "Predicted against true scores.",
                                                {create_report_column("mae"),
                                                 create_report_column("rmse"),
                                                 {"pearson", "Pearson's r"},
                                                 {"mae_of_training_mean", "MAE of the training mean"}}),
                 build_regression_metrics_table(models, "readers",
                                                "The MAE against each reader. The error against the readers' mean is "
                                                "inherently smaller than the error between readers.",
                                                {{"mae_reader1", "Reader 1"},
                                                 {"mae_reader2", "Reader 2"},
                                                 {"mae_between_readers", "Between the readers"}}),
                 build_regression_metrics_table(
                     models, "uncertainty",
                     "The area between the sparsification curve and its oracle (AUSE), and the gain over removing "
                     "images at random (AURG). The uncertainty is informative if AURG is greater than 0.",
                     create_report_columns({"ause", "aurg"})),
                 build_interval_coverage_table(models), build_segmentation_metrics_table(models)}};
  // Validation results are plotted only if no other split was evaluated.
  const bool has_test_results = std::ranges::any_of(
      models, [](const RegressionMetrics& model) { return model.split != "val" && !model.targets.empty(); });
  for (const RegressionMetrics& model : models) {
    if (model.split != "val" || !has_test_results) add_regression_figures(model, section.figures);
  }
  document.add_section(std::move(section));
}

}  // namespace cxrsev
