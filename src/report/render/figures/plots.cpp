#include "plots.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "cxrsev/formats/tables/manifest.hpp"
#include "cxrsev/stats/distribution.hpp"

namespace cxrsev {

void draw_box_plot(Chart& chart, const ChartSeries& series, std::span<const double> sorted_values, double x,
                   double half_width) {
  if (sorted_values.empty()) return;
  const double lower_quartile = quantile(sorted_values, 0.25);
  const double upper_quartile = quantile(sorted_values, 0.75);
  const auto inliers_begin =
      std::ranges::lower_bound(sorted_values, lower_quartile - 1.5 * (upper_quartile - lower_quartile));
  const auto inliers_end =
      std::ranges::upper_bound(sorted_values, upper_quartile + 1.5 * (upper_quartile - lower_quartile));
  chart.draw_line({.color_index = gray_color_index}, {{x, *inliers_begin}, {x, lower_quartile}});
  chart.draw_line({.color_index = gray_color_index}, {{x, upper_quartile}, {x, *(inliers_end - 1)}});
  chart.draw_rectangle(series, {x - half_width, lower_quartile}, {x + half_width, upper_quartile});
  chart.draw_line({"median", palette_size - 1},
                  {{x - half_width, quantile(sorted_values, 0.5)}, {x + half_width, quantile(sorted_values, 0.5)}});
  for (const double value : sorted_values) {
    if (value < *inliers_begin || value > *(inliers_end - 1))
      chart.draw_markers({"outlier", gray_color_index}, {{x, value}});
  }
}

void draw_violin(Chart& chart, const ChartSeries& series, std::span<const double> sorted_values, double x,
                 double half_width) {
  if (sorted_values.empty()) return;
  constexpr int step_count = 60;
  std::vector<double> levels;
  for (int step = 0; step <= step_count; ++step)
    levels.push_back(std::lerp(sorted_values.front(), sorted_values.back(), 1.0 * step / step_count));
  const std::vector<double> densities = sorted_values.front() < sorted_values.back()
                                            ? estimate_kernel_density(sorted_values, levels)
                                            : std::vector(levels.size(), 1.0);
  const double scale = half_width / std::ranges::max(densities);
  std::vector<ChartPoint> outline;
  for (int step = 0; step <= step_count; ++step) outline.push_back({x + scale * densities[step], levels[step]});
  for (int step = step_count; step >= 0; --step) outline.push_back({x - scale * densities[step], levels[step]});
  chart.draw_polygon(series, outline);
  chart.draw_line({.color_index = palette_size - 1},
                  {{x, quantile(sorted_values, 0.25)}, {x, quantile(sorted_values, 0.75)}});
  chart.draw_markers({.color_index = palette_size - 1}, {{x, quantile(sorted_values, 0.5)}});
}

Chart build_stacked_bar_chart(Axis x_axis, const std::string& y_title, const std::vector<ChartSeries>& series,
                              const std::vector<std::vector<double>>& heights, const std::vector<double>& edges,
                              double gap) {
  std::vector<double> stack_heights(edges.size() - 1);
  for (const auto& series_heights : heights)
    std::ranges::transform(stack_heights, series_heights, stack_heights.begin(), std::plus());
  Chart chart(std::move(x_axis), Axis::create_linear(y_title, 0, std::ranges::max(stack_heights), 1));
  std::ranges::fill(stack_heights, 0);
  for (size_t i = 0; i < series.size(); ++i) {
    for (size_t bar = 0; bar < stack_heights.size(); ++bar) {
      chart.draw_rectangle(series[i], {edges[bar] + gap, stack_heights[bar]},
                           {edges[bar + 1] - gap, stack_heights[bar] + heights[i][bar]});
      stack_heights[bar] += heights[i][bar];
    }
  }
  return chart;
}

Chart build_confusion_matrix_chart(const Strings& classes, const std::vector<std::vector<size_t>>& counts) {
  Strings predicted_labels = classes;
  predicted_labels.resize(counts.front().size(), uncertain_label);
  const auto compute_axis_length = [](const Strings& names) {
    return std::max(200.0, 60 * static_cast<double>(names.size()));
  };
  Chart chart(Axis::create_categorical("Predicted class", predicted_labels),
              Axis::create_categorical("True class", classes).create_reversed(), compute_axis_length(predicted_labels),
              compute_axis_length(classes));
  chart.set_colorbar(Axis::create_unit_interval("Fraction of the true class"));
  for (size_t true_class = 0; true_class < counts.size(); ++true_class) {
    const double row_total = std::max(1.0, std::accumulate(counts[true_class].begin(), counts[true_class].end(), 0.0));
    for (size_t predicted_class = 0; predicted_class < predicted_labels.size(); ++predicted_class) {
      const ChartPoint center{static_cast<double>(predicted_class), static_cast<double>(true_class)};
      chart.draw_heatmap_cell({center.x - 0.5, center.y - 0.5}, {center.x + 0.5, center.y + 0.5},
                              static_cast<double>(counts[true_class][predicted_class]) / row_total,
                              create_count_cell(counts[true_class][predicted_class]).display_text);
    }
  }
  return chart;
}

}  // namespace cxrsev
