// Draws two-dimensional charts as SVG.
#pragma once

#include <span>

#include "axis.hpp"
#include "cxrsev/report/render/document.hpp"

namespace cxrsev {

struct ChartPoint {
  double x = 0;
  double y = 0;
};

// A series with a non-empty name is added to the legend when it is first drawn.
struct ChartSeries {
  std::string name;
  size_t color_index = 0;             // an index into the palette, or gray_color_index
  bool uses_alternate_style = false;  // dashed lines and unfilled shapes
};

// The palette is the color-blind-safe Okabe-Ito palette, whose last color is black. Gray is for reference lines.
constexpr size_t palette_size = 7;
constexpr size_t gray_color_index = SIZE_MAX;

// Call the draw_*() functions in back-to-front order with points in axis coordinates, and then render_figure(). `width`
// and `height` are the size of the plot area in pixels; the legend and margins are outside it and sized to their text.
class Chart {
 public:
  Chart(Axis x_axis, Axis y_axis, double width = 340, double height = 230);

  // Skips non-finite points.
  void draw_line(const ChartSeries& series, const std::vector<ChartPoint>& points);
  // Draws a line at `x` over the full height of the plot area.
  void draw_vertical_line(const ChartSeries& series, double x) {
    draw_line(series, {{x, y_axis_.start}, {x, y_axis_.end}});
  }
  void draw_markers(const ChartSeries& series, const std::vector<ChartPoint>& points);
  void draw_polygon(const ChartSeries& series, const std::vector<ChartPoint>& points);
  void draw_rectangle(const ChartSeries& series, ChartPoint corner, ChartPoint opposite_corner);
  void draw_image(const std::string& data_uri, ChartPoint corner, ChartPoint opposite_corner);

  // Draws one heatmap cell. `normalized_value` is in [0, 1], on the scale of the colorbar.
  void draw_heatmap_cell(ChartPoint corner, ChartPoint opposite_corner, double normalized_value,
                         const std::string& text = "");
  // The colorbar replaces the legend.
  void set_colorbar(Axis axis) { colorbar_axis_ = std::move(axis); }

  ReportFigure render_figure(std::string id, std::string caption) const;

 private:
  enum class LegendSymbol { line, marker, area };

  ChartPoint transform_to_pixels(ChartPoint point) const;
  std::string format_svg_points(const std::vector<ChartPoint>& points) const;
  std::string format_svg_bounds(ChartPoint corner, ChartPoint opposite_corner) const;
  void add_legend_entry(const ChartSeries& series, LegendSymbol symbol);
  bool should_rotate_tick_labels() const;
  std::string render_axes(double left_margin, double bottom_margin) const;
  std::string render_legend() const;
  double compute_legend_width() const;

  Axis x_axis_;
  Axis y_axis_;
  double width_;
  double height_;
  std::string plot_svg_;
  std::vector<std::pair<ChartSeries, LegendSymbol>> legend_entries_;
  std::optional<Axis> colorbar_axis_;
};

}  // namespace cxrsev
