#include "chart.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "markup.hpp"

namespace cxrsev {
namespace {

constexpr double chart_axis_offset = 5;
constexpr double chart_legend_margin = 22;
constexpr double chart_legend_line_height = 17;

const char* get_series_color(const ChartSeries& series) {
  constexpr std::array<const char*, palette_size> palette{"#0072b2", "#e69f00", "#009e73", "#d55e00",
                                                          "#cc79a7", "#56b4e9", "#000"};
  return series.color_index == gray_color_index ? "#555" : palette[series.color_index % palette_size];
}

// Maps [0, 1] from white to dark blue, so that lightness alone encodes the value.
std::string compute_heatmap_color(double normalized_value) {
  const auto interpolate_channel = [&](double light, double middle, double dark) {
    return std::lround(normalized_value < 0.5 ? std::lerp(light, middle, 2 * normalized_value)
                                              : std::lerp(middle, dark, 2 * normalized_value - 1));
  };
  return fmt::format("#{:02x}{:02x}{:02x}", interpolate_channel(250, 107, 8), interpolate_channel(252, 174, 48),
                     interpolate_channel(255, 214, 107));
}

// Returns an upper estimate of the width of `text` in pixels, for 12 px Helvetica.
double estimate_text_width(std::string_view text) {
  double width = 0;
  for (const unsigned char c : text) width += std::isupper(c) != 0 || c == 'm' || c == 'w' ? 9.5 : 6.5;
  return width;
}

double compute_max_tick_label_width(const Axis& axis) {
  double max_width = 0;
  for (const Axis::Tick& tick : axis.ticks) max_width = std::max(max_width, estimate_text_width(tick.label));
  return max_width;
}

std::string render_svg_text(double x, double y, const char* anchor, std::string_view text, int degrees = 0,
                            const char* color = "#1a1a1a") {
  return fmt::format(
      R"svg(<text transform="translate({:.1f} {:.1f}) rotate({})" dy="4" text-anchor="{}" fill="{}">{}</text>)svg", x,
      y, degrees, anchor, color, escape_html(text));
}

std::string format_stroke_attributes(const ChartSeries& series) {
  return fmt::format(R"(fill="none" stroke="{}" stroke-width="{}" stroke-linejoin="round"{})", get_series_color(series),
                     series.color_index == gray_color_index ? 1 : 1.6,
                     series.uses_alternate_style ? R"( stroke-dasharray="5 3")" : "");
}

std::string format_fill_attributes(const ChartSeries& series) {
  return fmt::format(R"(fill="{0}" fill-opacity="{1}" stroke="{0}" stroke-width="{2}")", get_series_color(series),
                     series.uses_alternate_style ? 0 : 1, series.uses_alternate_style ? 1.4 : 0.6);
}

std::string render_svg_marker(ChartPoint point, const ChartSeries& series) {
  return fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="{}" {}/>)", point.x, point.y,
                     series.uses_alternate_style ? 4.2 : 2.6, format_fill_attributes(series));
}

}  // namespace

Chart::Chart(Axis x_axis, Axis y_axis, double width, double height)
    : x_axis_(std::move(x_axis)), y_axis_(std::move(y_axis)), width_(width), height_(height) {}

ChartPoint Chart::transform_to_pixels(ChartPoint point) const {
  return {width_ * x_axis_.normalize_value(point.x), height_ * (1 - y_axis_.normalize_value(point.y))};
}

std::string Chart::format_svg_points(const std::vector<ChartPoint>& points) const {
  std::string text;
  ChartPoint previous_pixel{-1, -1};
  for (const ChartPoint& point : points) {
    const ChartPoint pixel = transform_to_pixels(point);
    // Skip points within 0.3 pixels of the previous one, because a curve may have a million points.
    const bool is_redundant =
        std::hypot(pixel.x - previous_pixel.x, pixel.y - previous_pixel.y) < 0.3 && &point != &points.back();
    if (!std::isfinite(pixel.x + pixel.y) || is_redundant) continue;
    text += fmt::format("{:.1f},{:.1f} ", pixel.x, pixel.y);
    previous_pixel = pixel;
  }
  return text;
}

std::string Chart::format_svg_bounds(ChartPoint corner, ChartPoint opposite_corner) const {
  const ChartPoint a = transform_to_pixels(corner);
  const ChartPoint b = transform_to_pixels(opposite_corner);
  return fmt::format(R"(x="{:.2f}" y="{:.2f}" width="{:.2f}" height="{:.2f}")", std::min(a.x, b.x), std::min(a.y, b.y),
                     std::abs(a.x - b.x), std::abs(a.y - b.y));
}

void Chart::draw_line(const ChartSeries& series, const std::vector<ChartPoint>& points) {
  add_legend_entry(series, LegendSymbol::line);
  plot_svg_ +=
      fmt::format(R"(<polyline points="{}" {}/>)", format_svg_points(points), format_stroke_attributes(series));
  if (points.size() == 1)
    draw_markers({.color_index = series.color_index, .uses_alternate_style = series.uses_alternate_style}, points);
}

void Chart::draw_markers(const ChartSeries& series, const std::vector<ChartPoint>& points) {
  add_legend_entry(series, LegendSymbol::marker);
  for (const ChartPoint& point : points) {
    if (std::isfinite(point.x + point.y)) plot_svg_ += render_svg_marker(transform_to_pixels(point), series);
  }
}

void Chart::draw_polygon(const ChartSeries& series, const std::vector<ChartPoint>& points) {
  add_legend_entry(series, LegendSymbol::area);
  plot_svg_ += fmt::format(R"(<polygon points="{}" {}/>)", format_svg_points(points), format_fill_attributes(series));
}

void Chart::draw_rectangle(const ChartSeries& series, ChartPoint corner, ChartPoint opposite_corner) {
  add_legend_entry(series, LegendSymbol::area);
  if (!std::isfinite(corner.y - opposite_corner.y) || corner.y == opposite_corner.y) return;
  plot_svg_ += fmt::format("<rect {} {}/>", format_svg_bounds(corner, opposite_corner), format_fill_attributes(series));
}

void Chart::draw_image(const std::string& data_uri, ChartPoint corner, ChartPoint opposite_corner) {
  plot_svg_ += fmt::format(R"(<image {} preserveAspectRatio="none" href="{}"/>)",
                           format_svg_bounds(corner, opposite_corner), escape_html(data_uri));
}

void Chart::draw_heatmap_cell(ChartPoint corner, ChartPoint opposite_corner, double normalized_value,
                              const std::string& text) {
  plot_svg_ += fmt::format(R"(<rect {} fill="{}" shape-rendering="crispEdges"/>)",
                           format_svg_bounds(corner, opposite_corner), compute_heatmap_color(normalized_value));
  const ChartPoint center =
      transform_to_pixels({(corner.x + opposite_corner.x) / 2, (corner.y + opposite_corner.y) / 2});
  if (!text.empty())
    plot_svg_ += render_svg_text(center.x, center.y, "middle", text, 0, normalized_value > 0.65 ? "#fff" : "#000");
}

void Chart::add_legend_entry(const ChartSeries& series, LegendSymbol symbol) {
  const auto has_same_name = [&](const auto& entry) { return entry.first.name == series.name; };
  if (series.name.empty() || std::ranges::any_of(legend_entries_, has_same_name)) return;
  legend_entries_.emplace_back(series, symbol);
  // Black and gray series are reference lines, which the legend lists after the data series.
  std::ranges::stable_partition(legend_entries_,
                                [](const auto& entry) { return entry.first.color_index < palette_size - 1; });
}

bool Chart::should_rotate_tick_labels() const {
  if (x_axis_.ticks.size() < 2) return false;
  return compute_max_tick_label_width(x_axis_) + 2 > width_ * std::abs(x_axis_.normalize_value(x_axis_.ticks[1].value) -
                                                                       x_axis_.normalize_value(x_axis_.ticks[0].value));
}

std::string Chart::render_axes(double left_margin, double bottom_margin) const {
  std::string svg;
  // The axes are offset from the plot area, so that they do not cover a curve along its edge.
  const double x_axis_y = height_ + chart_axis_offset;
  std::string path = fmt::format("M{} 0v{}M0 {}h{}", -chart_axis_offset, height_, x_axis_y, width_);
  for (const auto& [value, text] : x_axis_.ticks) {
    const double x = width_ * x_axis_.normalize_value(value);
    path += fmt::format("M{:.1f} {}v4", x, x_axis_y);
    svg += should_rotate_tick_labels() ? render_svg_text(x, x_axis_y + 11, "end", text, -45)
                                       : render_svg_text(x, x_axis_y + 14, "middle", text);
  }
  for (const auto& [value, text] : y_axis_.ticks) {
    const double y = height_ * (1 - y_axis_.normalize_value(value));
    path += fmt::format("M{} {:.1f}h-4", -chart_axis_offset, y);
    svg += render_svg_text(-7 - chart_axis_offset, y, "end", text);
  }
  return svg + fmt::format(R"(<path d="{}" fill="none" stroke="#1a1a1a"/>)", path) +
         render_svg_text(width_ / 2, height_ + bottom_margin - 10, "middle", x_axis_.title) +
         render_svg_text(10 - left_margin, height_ / 2, "middle", y_axis_.title, -90);
}

std::string Chart::render_legend() const {
  const double x = width_ + chart_legend_margin;
  std::string svg;
  if (colorbar_axis_) {
    constexpr int step_count = 50;
    for (int step = 0; step < step_count; ++step) {
      svg +=
          fmt::format(R"(<rect x="{}" y="{:.2f}" width="12" height="{:.2f}" fill="{}" shape-rendering="crispEdges"/>)",
                      x, height_ * step / step_count, height_ / step_count + 0.3,
                      compute_heatmap_color(1 - (step + 0.5) / step_count));
    }
    for (const auto& [value, text] : colorbar_axis_->ticks)
      svg += render_svg_text(x + 17, height_ * (1 - colorbar_axis_->normalize_value(value)), "start", text);
    return svg + render_svg_text(x + compute_legend_width() - 10, height_ / 2, "middle", colorbar_axis_->title, -90);
  }
  double y = 6;
  for (const auto& [series, symbol] : legend_entries_) {
    if (symbol == LegendSymbol::line)
      svg += fmt::format(R"(<path d="M{} {}h21" {}/>)", x, y, format_stroke_attributes(series));
    if (symbol == LegendSymbol::marker) svg += render_svg_marker({x + 10, y}, series);
    if (symbol == LegendSymbol::area)
      svg += fmt::format(R"(<rect x="{}" y="{}" width="14" height="10" {}/>)", x + 3, y - 5,
                         format_fill_attributes(series));
    svg += render_svg_text(x + 26, y, "start", truncate_chart_label(series.name));
    y += chart_legend_line_height;
  }
  return svg;
}

double Chart::compute_legend_width() const {
  if (colorbar_axis_) return compute_max_tick_label_width(*colorbar_axis_) + 42;
  double max_width = 0;
  for (const auto& [series, symbol] : legend_entries_)
    max_width = std::max(max_width, estimate_text_width(truncate_chart_label(series.name)));
  return max_width + 28;
}

ReportFigure Chart::render_figure(std::string id, std::string caption) const {
  constexpr double top_margin = 12;
  const double rotated_label_extent = should_rotate_tick_labels() ? 0.71 * compute_max_tick_label_width(x_axis_) : 0;
  const double left_margin =
      std::max(compute_max_tick_label_width(y_axis_) + chart_axis_offset + 32, rotated_label_extent);
  const double bottom_margin = 44 + chart_axis_offset + rotated_label_extent;
  const double width = std::ceil(left_margin + width_ + chart_legend_margin + compute_legend_width());
  const double height =
      std::ceil(top_margin + std::max(height_ + bottom_margin,
                                      chart_legend_line_height * static_cast<double>(legend_entries_.size())));
  std::string svg = fmt::format(
      R"svg(<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" viewBox="0 0 {0} {1}" role="img" )svg"
      R"svg(font-family="Helvetica, Arial, sans-serif" font-size="12"><title>{2}</title>)svg"
      R"svg(<rect width="{0}" height="{1}" fill="#fff"/><g transform="translate({3:.0f} {4})">{5}{6}{7}</g></svg>)svg",
      width, height, escape_html(caption), left_margin, top_margin, plot_svg_, render_axes(left_margin, bottom_margin),
      render_legend());
  return {std::move(id), std::move(caption), svg + '\n'};
}

}  // namespace cxrsev
