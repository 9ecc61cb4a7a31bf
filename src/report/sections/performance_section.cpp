// Builds the Performance section: the metrics, subgroups, confusion matrix and curves of each classifier.
#include <fmt/format.h>

#include <algorithm>

#include "cxrsev/stats/curves.hpp"
#include "report/render/figures/plots.hpp"
#include "report/render/table_cells.hpp"
#include "section.hpp"

namespace cxrsev {
namespace {

// Returns an empty table whose columns are the model, the split and `keys`. The first `extra_key_column_count` of
// `keys` also identify a row.
ReportTable create_per_model_table(const char* id, const char* caption, Strings keys,
                                   size_t extra_key_column_count = 0) {
  keys.insert(keys.begin(), {"model", "split"});
  return {id, caption, create_report_columns(keys), 2 + extra_key_column_count};
}

std::vector<ReportTable> build_performance_tables(const std::vector<EvaluatedModel>& models) {
  ReportTable overall_table = create_per_model_table(
      "performance", "Classification metrics. An uncertain prediction counts as an error.",
      {"images", "accuracy", "balanced_accuracy", "macro_f1", "kappa", "sensitivity", "specificity", "ppv", "npv"});
  ReportTable probability_table =
      create_per_model_table("probabilities", "Discrimination and calibration.", {"auroc", "auprc", "brier", "ece"});
  ReportTable baseline_table = create_per_model_table(
      "baselines", "Each model's balanced accuracy, compared with single-attribute baselines on the same images.",
      {"balanced_accuracy"});
  std::ranges::copy(create_baseline_columns(), std::back_inserter(baseline_table.columns));
  ReportTable class_table = create_per_model_table("classes", "One-vs-rest metrics of each class.",
                                                   {"class", "precision", "recall", "specificity", "f1", "auroc"}, 1);
  ReportTable area_table = create_per_model_table(
      "area", "Area estimation error on images with an opacity. A missed opacity has an estimated area of 0.",
      {"mae", "rmse", "pearson"});
  for (const EvaluatedModel& model : models) {
    const auto prepend_key_cells = [&](std::vector<ReportCell> cells) {
      cells.insert(cells.begin(),
                   {create_text_cell(model.predictions.name), create_text_cell(model.predictions.split)});
      return cells;
    };
    const std::vector<Estimate>& metrics = model.classification_metrics.metrics;
    add_metric_row(overall_table, prepend_key_cells({create_count_cell(model.classification_metrics.image_count)}),
                   metrics);
    if (find_estimate(metrics, "auroc") != nullptr) add_metric_row(probability_table, prepend_key_cells({}), metrics);
    if (!model.area_metrics.empty()) add_metric_row(area_table, prepend_key_cells({}), model.area_metrics);
    if (!model.baselines.empty()) {
      baseline_table.rows.push_back(prepend_key_cells({create_metric_cell(metrics, "balanced_accuracy")}));
      std::ranges::copy(create_baseline_cells(model.baselines), std::back_inserter(baseline_table.rows.back()));
    }
    for (size_t class_index = 0; model.is_reported_in_detail && class_index < model.predictions.classes.size();
         ++class_index) {
      add_metric_row(class_table, prepend_key_cells({create_label_cell(model.predictions.classes[class_index])}),
                     model.classification_metrics.per_class_metrics[class_index]);
    }
  }
  return {overall_table, probability_table, area_table, baseline_table, class_table};
}

ReportTable build_subgroup_metrics_table(const EvaluatedModel& model, const std::string& id, const std::string& title) {
  ReportTable table{"subgroups-" + id, title + ": subgroups.",
                    create_report_columns({"by", "subgroup", "images", "accuracy", "macro_f1", "sensitivity",
                                           "specificity", "auroc", "under_triage", "over_triage"}),
                    /*key_column_count=*/2};
  for (const auto& [column, value, subgroup_metrics] : model.subgroups) {
    add_metric_row(table,
                   {create_text_cell(column), create_text_cell(value), create_count_cell(subgroup_metrics.image_count)},
                   subgroup_metrics.metrics);
  }
  return table;
}

void add_probability_curve_figures(const Predictions& predictions, const std::string& id, const std::string& title,
                                   std::vector<ReportFigure>& figures) {
  const ClassifiedCases& cases = predictions.cases;
  if (cases.probabilities.get_row_count() == 0 || predictions.classes.size() > palette_size) return;
  constexpr double plot_size = 240;
  const int bin_count = std::clamp(static_cast<int>(cases.targets.size() / 50), 5, calibration_bin_count);
  Chart roc_chart(Axis::create_unit_interval("1 - specificity"), Axis::create_unit_interval("Sensitivity"), plot_size,
                  plot_size);
  Chart precision_chart(Axis::create_unit_interval("Recall"), Axis::create_unit_interval("Precision"), plot_size,
                        plot_size);
  Chart calibration_chart(Axis::create_unit_interval("Predicted probability"),
                          Axis::create_unit_interval("Observed frequency"), plot_size, plot_size);
  for (int class_index = 0; class_index < cases.class_count; ++class_index) {
    if (cases.positive_class && class_index != *cases.positive_class) continue;
    const ChartSeries series{format_display_label(predictions.classes[class_index]), static_cast<size_t>(class_index)};
    std::vector<ChartPoint> roc_points;
    std::vector<ChartPoint> precision_points;
    for (const OperatingPoint& point : compute_operating_points(cases, class_index)) {
      // The precision-recall curve is a step function, which matches the definition of average precision.
      if (!roc_points.empty()) {
        precision_points.insert(precision_points.end(),
                                {{roc_points.back().y, point.ppv()}, {point.sensitivity(), point.ppv()}});
      }
      roc_points.push_back({1 - point.specificity(), point.sensitivity()});
    }
    std::vector<ChartPoint> calibration_points;
    for (const ReliabilityBin& bin : compute_reliability_bins(cases, class_index, bin_count))
      calibration_points.push_back({bin.mean_probability, bin.observed_fraction});
    roc_chart.draw_line(series, roc_points);
    precision_chart.draw_line(series, precision_points);
    calibration_chart.draw_line(series, calibration_points);
    calibration_chart.draw_markers(series, calibration_points);
  }
  roc_chart.draw_line({"chance", gray_color_index, true}, {{0, 0}, {1, 1}});
  calibration_chart.draw_line({"calibrated", gray_color_index, true}, {{0, 0}, {1, 1}});
  figures.push_back(roc_chart.render_figure("roc-" + id, title + ": one-vs-rest ROC curves."));
  figures.push_back(precision_chart.render_figure("precision-recall-" + id, title + ": precision-recall curves."));
  figures.push_back(calibration_chart.render_figure(
      "reliability-" + id,
      fmt::format("{}: reliability diagram with {} equal-width bins; empty bins are omitted.", title, bin_count)));
}

}  // namespace

// NOLINTNEXTLINE(misc-use-internal-linkage): registry.cpp declares it
void add_performance_section(const ReportData& data, ReportDocument& document) {
  ReportSection section{.title = "Performance", .tables = build_performance_tables(data.classification_models)};
  for (const EvaluatedModel& model : data.classification_models) {
    if (!model.is_reported_in_detail) continue;
    const Predictions& predictions = model.predictions;
    const std::string id = fmt::format("{}-{}", predictions.name, predictions.split);
    const std::string title = fmt::format("{}, {} split", predictions.name, predictions.split);
    section.tables.push_back(build_subgroup_metrics_table(model, id, title));
    if (predictions.classes.size() <= palette_size * 2) {
      section.figures.push_back(
          build_confusion_matrix_chart(predictions.classes, model.classification_metrics.confusion_matrix)
              .render_figure("confusion-" + id, title + ": confusion matrix."));
    }
    add_probability_curve_figures(predictions, id, title, section.figures);
  }
  document.add_section(std::move(section));
}

}  // namespace cxrsev
