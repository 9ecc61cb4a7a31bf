// Draws the standard plot types that several report sections use.
#pragma once

#include "report/render/chart.hpp"

namespace cxrsev {

// These two functions draw the distribution of `sorted_values` (ascending) vertically, centered on `x`.
void draw_box_plot(Chart& chart, const ChartSeries& series, std::span<const double> sorted_values, double x,
                   double half_width);
void draw_violin(Chart& chart, const ChartSeries& series, std::span<const double> sorted_values, double x,
                 double half_width);

// `heights` has the shape [series.size(), edges.size() - 1]. Bar i spans edges[i] + gap to edges[i + 1] - gap.
Chart build_stacked_bar_chart(Axis x_axis, const std::string& y_title, const std::vector<ChartSeries>& series,
                              const std::vector<std::vector<double>>& heights, const std::vector<double>& edges,
                              double gap);

// `counts` is indexed by [true class][predicted class]. An optional extra column counts the `uncertain` decisions.
Chart build_confusion_matrix_chart(const Strings& classes, const std::vector<std::vector<size_t>>& counts);

}  // namespace cxrsev
