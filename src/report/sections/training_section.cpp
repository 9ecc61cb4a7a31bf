// Builds the Training section: the settings, size, learning curves and confusion matrices of each run.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "report/render/figures/plots.hpp"
#include "report/render/table_cells.hpp"
#include "section.hpp"

namespace cxrsev {
namespace {

std::vector<double> get_history_values(const TrainedModelSummary& model, const std::string& column) {
  std::vector<double> values;
  for (const auto& value : model.history.parse_numeric_column(column)) values.push_back(value.value_or(NAN));
  return values;
}

// The weights are float32, 4 bytes each.
double compute_weight_megabytes(const TrainedModelSummary& model) { return 4 * model.parameter_count / 1e6; }

ReportTable build_trained_model_table(const std::vector<TrainedModelSummary>& models) {
  ReportTable table{"models", "The trained models. A sweep is represented by its best trial.",
                    create_report_columns({"model", "backbone", "learning_rate", "weight_decay", "kept_epoch", "epochs",
                                           "final_val_accuracy", "max_val_accuracy", "kept_val_mae", "kept_val_dice",
                                           "seconds", "megabytes"})};
  const auto create_setting_cell = [](double value) {
    return ReportCell{format_number(value), format_number(value), true};
  };
  for (const TrainedModelSummary& model : models) {
    const auto create_history_cell = [&](const char* column, const auto& select_value) {
      return model.history.has_column(column) ? create_number_cell(select_value(get_history_values(model, column)), 3)
                                              : ReportCell();
    };
    const auto get_best_epoch_value = [&](const std::vector<double>& values) { return values[model.best_epoch - 1]; };
    const std::vector<double> epoch_durations_seconds = get_history_values(model, "seconds");
    table.rows.push_back(
        {create_text_cell(model.name), create_text_cell(model.architecture), create_setting_cell(model.learning_rate),
         create_setting_cell(model.weight_decay), create_count_cell(model.best_epoch),
         create_count_cell(model.history.size()),
         create_history_cell("val_accuracy", [](const auto& values) { return values.back(); }),
         create_history_cell("val_accuracy", std::ranges::max), create_history_cell("val_mae", get_best_epoch_value),
         create_history_cell("val_dice", get_best_epoch_value),
         create_number_cell(std::accumulate(epoch_durations_seconds.begin(), epoch_durations_seconds.end(), 0.0), 0),
         create_number_cell(compute_weight_megabytes(model), 1)});
  }
  return table;
}

ReportTable build_training_settings_table(const std::vector<TrainedModelSummary>& models) {
  ReportTable table{"settings",
                    "The training settings: the most common value of each, and the models that differ from it.",
                    create_report_columns({"setting", "value", "exceptions"})};
  if (models.empty()) return table;
  for (const auto& [key, first_value] : models.front().settings) {
    if (key == "model.name") continue;
    std::map<std::string, Strings> models_by_value;
    for (const TrainedModelSummary& model : models) models_by_value[model.settings.at(key)].push_back(model.name);
    const std::string most_common_value =
        std::ranges::max_element(models_by_value, {}, [](const auto& entry) { return entry.second.size(); })->first;
    models_by_value.erase(most_common_value);
    Strings exceptions;
    for (const auto& [value, names] : models_by_value)
      exceptions.push_back(fmt::format("{} for {}", value, join_truncated(names)));
    table.rows.push_back(
        {create_text_cell(key), create_text_cell(most_common_value), create_text_cell(join(exceptions, "; "))});
  }
  return table;
}

ReportFigure build_model_size_figure(const std::vector<TrainedModelSummary>& models) {
  Strings names;
  Strings architectures;
  for (const TrainedModelSummary& model : models) {
    names.push_back(model.name);
    if (!contains(architectures, model.architecture)) architectures.push_back(model.architecture);
  }
  Chart chart(Axis::create_categorical("Model", names),
              Axis::create_linear("Weights (MB)", 0,
                                  compute_weight_megabytes(std::ranges::max(models, {}, compute_weight_megabytes))),
              std::max(340.0, 20 * static_cast<double>(models.size())));
  for (size_t i = 0; i < models.size(); ++i) {
    const auto x = static_cast<double>(i);
    chart.draw_rectangle({models[i].architecture, find_index(architectures, models[i].architecture).value_or(0)},
                         {x - 0.3, 0}, {x + 0.3, compute_weight_megabytes(models[i])});
  }
  return chart.render_figure("model-size", "The size of each model's weights.");
}

// Draws a dashed training line and a solid validation line for each of `curves`. A curve's key is a history column name
// without the "train_" or "val_" prefix, and its heading is the legend label.
Chart build_learning_curve_chart(const TrainedModelSummary& model, const std::string& title,
                                 const std::vector<ReportColumn>& curves) {
  std::vector<std::pair<ChartSeries, std::vector<ChartPoint>>> lines;
  double low = HUGE_VAL;
  double high = -HUGE_VAL;
  for (size_t i = 0; i < curves.size(); ++i) {
    for (const bool is_training : {true, false}) {
      const std::string split = is_training ? "training" : "validation";
      const ChartSeries series{curves.size() == 1 ? split : curves[i].heading + ", " + split,
                               curves.size() == 1 && is_training ? 1 : i, is_training};
      auto& points = lines.emplace_back(series, std::vector<ChartPoint>()).second;
      for (const double value : get_history_values(model, (is_training ? "train_" : "val_") + curves[i].key)) {
        points.push_back({static_cast<double>(points.size() + 1), value});
        low = std::fmin(low, value);
        high = std::fmax(high, value);
      }
    }
  }
  Chart chart(Axis::create_ordinal("Epoch", model.history.size()), Axis::create_linear(title, low, high), 310, 200);
  for (const auto& [series, points] : lines) chart.draw_line(series, points);
  chart.draw_vertical_line({"best epoch", gray_color_index}, model.best_epoch);
  return chart;
}

Chart build_best_epoch_confusion_chart(const TrainedModelSummary& model, const char* split) {
  std::vector<std::vector<size_t>> counts;
  for (const std::string& true_class : model.class_names) {
    auto& row = counts.emplace_back();
    for (const std::string& predicted_class : model.class_names) {
      const auto count = model.history.parse_numeric_column(
          fmt::format("{}_count_{}_as_{}", split, true_class, predicted_class))[model.best_epoch - 1];
      row.push_back(static_cast<size_t>(std::max(0.0, count.value_or(0))));
    }
  }
  return build_confusion_matrix_chart(model.class_names, counts);
}

void add_training_figures(const TrainedModelSummary& model, std::vector<ReportFigure>& figures) {
  const auto add_figure = [&](const Chart& chart, const std::string& id, const std::string& caption) {
    figures.push_back(chart.render_figure(fmt::format("training-{}-{}", model.name, id),
                                          fmt::format("{}: {}.", model.name, caption)));
  };
  if (model.class_names.empty()) {
    for (const std::string metric : {"mae", "dice", "loss"}) {
      const std::string name = create_report_column(metric).heading;
      if (model.history.has_column("val_" + metric))
        add_figure(build_learning_curve_chart(model, name, {{metric, ""}}), metric, name + " by epoch");
    }
    return;
  }
  add_figure(build_learning_curve_chart(model, "Accuracy", {{"accuracy", ""}}), "accuracy", "accuracy by epoch");
  add_figure(build_learning_curve_chart(model, "Cross-entropy loss", {{"loss", ""}}), "loss", "loss by epoch");
  add_figure(
      build_learning_curve_chart(model, "Macro average",
                                 {{"macro_precision", "precision"}, {"macro_recall", "recall"}, {"macro_f1", "F1"}}),
      "macro", "macro precision, recall and F1 by epoch");
  for (const std::string metric : {"precision", "recall", "f1"}) {
    std::vector<ReportColumn> curves;
    for (const std::string& name : model.class_names)
      curves.push_back({fmt::format("{}_{}", metric, name), format_display_label(name)});
    if (curves.size() > palette_size) break;
    add_figure(build_learning_curve_chart(model, create_report_column(metric).heading, curves), "class-" + metric,
               fmt::format("each class's {} by epoch", metric == "f1" ? "F1" : metric));
  }
  add_figure(build_best_epoch_confusion_chart(model, "train"), "confusion-train",
             "confusion matrix of the augmented training images, in the best epoch");
  add_figure(build_best_epoch_confusion_chart(model, "val"), "confusion-val",
             "confusion matrix of the validation images, after the best epoch");
}

}  // namespace

// NOLINTNEXTLINE(misc-use-internal-linkage): registry.cpp declares it
void add_training_section(const ReportData& data, ReportDocument& document) {
  std::vector<TrainedModelSummary> models;
  for (const StoredRun& run : data.results.runs) models.push_back(run.model);
  ReportSection section{.title = "Training",
                        .tables = {build_trained_model_table(models), build_training_settings_table(models)}};
  if (!models.empty()) section.figures.push_back(build_model_size_figure(models));
  for (const TrainedModelSummary& model : models) add_training_figures(model, section.figures);
  document.add_section(std::move(section));
}

}  // namespace cxrsev
