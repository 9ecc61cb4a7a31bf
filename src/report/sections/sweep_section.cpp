// Builds the Sweeps section: the settings, validation metric and duration of each trial.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "cxrsev/formats/artifacts/history.hpp"
#include "cxrsev/formats/tables/manifest.hpp"
#include "report/render/chart.hpp"
#include "report/render/table_cells.hpp"
#include "section.hpp"

namespace cxrsev {
namespace {

// Names the trials.csv columns of the task's primary metric, which is accuracy, mae or dice.
struct PrimaryMetricColumns {
  explicit PrimaryMetricColumns(const Table& trials) {
    for (const char* candidate : {"mae", "dice"}) {
      if (trials.has_column(std::string("final_val_") + candidate)) metric_name = candidate;
    }
  }

  bool is_minimized() const { return is_lower_better(metric_name); }
  std::string get_final_column(const std::string& split) const { return "final_" + split + "_" + metric_name; }
  std::string get_best_column(const std::string& split) const {
    return (is_minimized() ? "min_" : "max_") + split + "_" + metric_name;
  }

  std::string metric_name = "accuracy";
};

ReportTable build_trial_report_table(const StoredSweep& sweep) {
  Strings keys{"trial", "status"};
  std::ranges::copy_if(sweep.trials.column_names(), std::back_inserter(keys),
                       [](const std::string& name) { return name.find('.') != std::string::npos; });
  const PrimaryMetricColumns primary_metric(sweep.trials);
  keys.insert(keys.end(), {primary_metric.get_final_column("train"), primary_metric.get_final_column("val"),
                           primary_metric.get_best_column("train"), primary_metric.get_best_column("val")});
  for (const std::string& name : sweep.trials.column_names()) {
    if (name.starts_with("best_val_") && name != "best_val_" + primary_metric.metric_name) keys.push_back(name);
  }
  keys.insert(keys.end(), {"epochs", "seconds"});
  ReportTable table{"sweep-" + sweep.name, "The trials of the sweep " + sweep.name + ".", create_report_columns(keys)};
  for (size_t row = 0; row < sweep.trials.size(); ++row) {
    auto& cells = table.rows.emplace_back();
    for (const std::string& key : keys) cells.push_back(create_cell_from_table(sweep.trials, key, row));
  }
  return table;
}

void add_sweep_figures(const StoredSweep& sweep, std::vector<ReportFigure>& figures) {
  const Table& trials = sweep.trials;
  const PrimaryMetricColumns primary_metric(trials);
  const char* best_label = primary_metric.is_minimized() ? "lowest" : "highest";
  const OptionalNumbers best_values = trials.parse_numeric_column(primary_metric.get_best_column("val"));
  const OptionalNumbers final_values = trials.parse_numeric_column(primary_metric.get_final_column("val"));
  const OptionalNumbers durations_seconds = trials.parse_numeric_column("seconds");
  const Strings backbones = trials.get_column_or_blank("model.name");
  const Strings distinct_backbones = list_distinct_labels(backbones);
  const double max_value = std::ranges::max(primary_metric.is_minimized() ? final_values : best_values).value_or(1);
  double min_value = max_value;
  for (const auto& value : primary_metric.is_minimized() ? best_values : final_values)
    min_value = std::min(min_value, value.value_or(max_value));
  const Axis trial_axis = Axis::create_ordinal("Trial", trials.size());
  Chart metric_chart(
      trial_axis,
      Axis::create_linear(create_report_column("val_" + primary_metric.metric_name).heading, min_value, max_value),
      300);
  Chart duration_chart(
      trial_axis, Axis::create_linear("Training time (seconds)", 0, std::ranges::max(durations_seconds).value_or(1)));
  for (size_t row = 0; row < trials.size(); ++row) {
    const auto x = static_cast<double>(row + 1);
    const size_t color_index = find_index(distinct_backbones, backbones[row]).value_or(0);
    const std::string prefix = backbones[row].empty() ? "" : backbones[row] + ", ";
    metric_chart.draw_markers({prefix + best_label, color_index, true}, {{x, best_values[row].value_or(NAN)}});
    metric_chart.draw_markers({prefix + "final", color_index}, {{x, final_values[row].value_or(NAN)}});
    const bool is_pruned = trials.get_column("status")[row] == "stopped";
    duration_chart.draw_rectangle({prefix + (is_pruned ? "stopped" : "finished"), color_index, is_pruned},
                                  {x - 0.35, 0}, {x + 0.35, durations_seconds[row].value_or(0)});
  }
  figures.push_back(metric_chart.render_figure(
      "sweep-" + sweep.name + "-" + primary_metric.metric_name,
      fmt::format("{}: each trial's {} and final validation {}.", sweep.name, best_label, primary_metric.metric_name)));
  figures.push_back(
      duration_chart.render_figure("sweep-" + sweep.name + "-duration", sweep.name + ": each trial's training time."));
}

}  // namespace

// NOLINTNEXTLINE(misc-use-internal-linkage): registry.cpp declares it
void add_sweep_section(const ReportData& data, ReportDocument& document) {
  ReportSection section{.title = "Sweeps"};
  for (const StoredSweep& sweep : data.results.sweeps) {
    section.tables.push_back(build_trial_report_table(sweep));
    if (sweep.trials.size() > 0) add_sweep_figures(sweep, section.figures);
  }
  document.add_section(std::move(section));
}

}  // namespace cxrsev
