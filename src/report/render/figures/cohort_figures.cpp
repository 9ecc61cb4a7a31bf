#include "cohort_figures.hpp"

#include <algorithm>
#include <cmath>

#include "cxrsev/formats/tables/boxes.hpp"
#include "cxrsev/formats/tables/manifest.hpp"
#include "cxrsev/stats/classification_metrics.hpp"
#include "plots.hpp"

namespace cxrsev {
namespace {

// Returns the series of a label or a sex. Tiers and sexes have the same color in every figure; any other category gets
// `default_color_index`.
ChartSeries create_category_series(const std::string& name, size_t default_color_index) {
  static const Strings sexes{"F", "M"};
  if (const auto sex_index = find_index(sexes, name)) return {*sex_index == 0 ? "female" : "male", 1 - *sex_index};
  return {format_display_label(name),
          name == "unknown" ? gray_color_index : find_index(graded_labels, name).value_or(default_color_index)};
}

AreasByCategory scale_areas_to_kilopixels(AreasByCategory areas) {
  for (auto& [name, values] : areas) {
    for (double& value : values) value /= 1000;
  }
  return areas;
}

Axis create_area_axis(const AreasByCategory& areas) {
  double max_area = 0;
  for (const auto& [name, values] : areas) max_area = std::max(max_area, values.back());
  return Axis::create_linear("Box area (thousand pixels)", 0, max_area);
}

Chart build_box_heatmap_chart(const Table& manifest) {
  constexpr int grid_size = 64;
  constexpr double cell_size = area_reference_image_size / grid_size;
  std::vector<double> box_counts(static_cast<size_t>(grid_size) * grid_size);
  const OptionalNumbers areas = manifest.parse_numeric_column(columns::area);
  const auto boxes = read_boxes(manifest);
  const auto get_cell_index = [](double pixel) {
    return static_cast<int>(std::lround(std::clamp(pixel, 0.0, area_reference_image_size) / cell_size));
  };
  for (size_t row = 0; row < boxes.size(); ++row) {
    double area_in_file = 0;
    for (const Box& box : boxes[row]) area_in_file += box.width * box.height;
    for (const Box& box : boxes[row]) {
      // `areas[row]` is scaled to `area_reference_image_size` and `area_in_file` is not, so the square root of their
      // ratio is the scale factor of the coordinates. This avoids reading the image.
      const double scale = std::sqrt(std::max(0.0, areas[row].value_or(area_in_file)) / area_in_file);
      for (int y = get_cell_index(scale * box.y); y < get_cell_index(scale * (box.y + box.height)); ++y) {
        for (int x = get_cell_index(scale * box.x); x < get_cell_index(scale * (box.x + box.width)); ++x)
          ++box_counts[y * grid_size + x];
      }
    }
  }
  const auto create_pixel_axis = [](const char* title) {
    return Axis{
        title, 0, area_reference_image_size, {{0, "0"}, {256, "256"}, {512, "512"}, {768, "768"}, {1024, "1,024"}}};
  };
  const Axis colorbar_axis = Axis::create_linear("Number of boxes", 0, std::ranges::max(box_counts), 1);
  Chart chart(create_pixel_axis("x (pixels)"), create_pixel_axis("y (pixels)").create_reversed(), 256, 256);
  chart.set_colorbar(colorbar_axis);
  for (int y = 0; y < grid_size; ++y) {
    for (int x = 0; x < grid_size; ++x) {
      const double count = box_counts[y * grid_size + x];
      if (count > 0)
        chart.draw_heatmap_cell({x * cell_size, y * cell_size}, {(x + 1) * cell_size, (y + 1) * cell_size},
                                colorbar_axis.normalize_value(count));
    }
  }
  return chart;
}

Chart build_area_histogram_chart(const AreasByCategory& areas, const std::vector<double>& thresholds) {
  const Axis x_axis = create_area_axis(areas);
  const size_t bin_count = 5 * (x_axis.ticks.size() - 1);
  std::vector<double> edges;
  for (size_t i = 0; i <= bin_count; ++i)
    edges.push_back(x_axis.end * static_cast<double>(i) / static_cast<double>(bin_count));
  std::vector<ChartSeries> series;
  std::vector<std::vector<double>> heights;
  for (const auto& [name, values] : areas) {
    series.push_back(create_category_series(name, series.size()));
    auto& counts = heights.emplace_back(bin_count);
    for (const double value : values)
      ++counts[std::min(bin_count - 1,
                        static_cast<size_t>(x_axis.normalize_value(value) * static_cast<double>(bin_count)))];
  }
  Chart chart = build_stacked_bar_chart(x_axis, "Images", series, heights, edges, 0);
  for (const double threshold : thresholds) {
    if (threshold / 1000 < x_axis.end)
      chart.draw_vertical_line({"tier threshold", gray_color_index, true}, threshold / 1000);
  }
  return chart;
}

Chart build_area_distribution_chart(const AreasByCategory& areas, decltype(&draw_violin) draw_distribution) {
  Strings labels;
  for (const auto& [label, values] : areas) labels.push_back(label);
  Chart chart(Axis::create_categorical("Label", labels), create_area_axis(areas));
  for (size_t i = 0; i < labels.size(); ++i)
    draw_distribution(chart, create_category_series(labels[i], i), areas.at(labels[i]), static_cast<double>(i), 0.3);
  return chart;
}

Chart build_area_ecdf_chart(const AreasByCategory& areas) {
  Chart chart(create_area_axis(areas), Axis::create_unit_interval("Cumulative fraction of images"));
  size_t series_index = 0;
  for (const auto& [name, values] : areas) {
    std::vector<ChartPoint> points;
    const auto count = static_cast<double>(values.size());
    for (size_t i = 0; i < values.size(); ++i) {
      points.push_back({values[i], static_cast<double>(i) / count});
      points.push_back({values[i], static_cast<double>(i + 1) / count});
    }
    chart.draw_line(create_category_series(name, series_index++), points);
  }
  return chart;
}

// Returns a chart of image counts with one bar for each of `bar_names`, stacked by category. `bar_by_row` and
// `category_by_row` have one entry for each image.
Chart build_composition_chart(const std::string& title, const Strings& bar_names, const Strings& bar_by_row,
                              const Strings& category_by_row) {
  const Strings categories = list_distinct_labels(category_by_row);
  std::vector<ChartSeries> series;
  for (const std::string& category : categories) series.push_back(create_category_series(category, series.size()));
  std::vector heights(categories.size(), std::vector<double>(bar_names.size()));
  for (size_t row = 0; row < bar_by_row.size(); ++row) {
    const auto bar_index = find_index(bar_names, bar_by_row[row]);
    const auto category_index = find_index(categories, category_by_row[row]);
    if (bar_index && category_index) ++heights[*category_index][*bar_index];
  }
  std::vector<double> edges;
  for (size_t i = 0; i <= bar_names.size(); ++i) edges.push_back(static_cast<double>(i) - 0.5);
  return build_stacked_bar_chart(Axis::create_categorical(title, bar_names), "Images", series, heights, edges, 0.2);
}

void add_area_figures(const Table& manifest, const std::vector<double>& tier_thresholds,
                      std::vector<ReportFigure>& figures) {
  const AreasByCategory areas_by_label =
      scale_areas_to_kilopixels(group_areas_by_category(manifest, manifest.get_column(columns::label)));
  if (areas_by_label.empty()) return;
  if (manifest.has_column(columns::boxes))
    figures.push_back(build_box_heatmap_chart(manifest).render_figure(
        "box-heat-map", "Spatial distribution of the bounding boxes, scaled to a 1,024 x 1,024 image."));
  figures.push_back(build_area_histogram_chart(areas_by_label, tier_thresholds)
                        .render_figure("area-histogram", "Histogram of the total box area of each positive image."));
  figures.push_back(build_area_distribution_chart(areas_by_label, draw_box_plot)
                        .render_figure("area-box-plot",
                                       "Box area: quartiles, with whiskers to the most extreme value within 1.5 times "
                                       "the interquartile range."));
  figures.push_back(build_area_distribution_chart(areas_by_label, draw_violin)
                        .render_figure("area-violin-plot",
                                       "Box area: density, with the median as a dot and the quartiles as a line."));
  figures.push_back(
      build_area_ecdf_chart(areas_by_label).render_figure("area-ecdf", "The cumulative distribution of box area."));
  if (!manifest.has_column(columns::sex)) return;
  const AreasByCategory areas_by_sex =
      scale_areas_to_kilopixels(group_areas_by_category(manifest, read_categorical_column(manifest, columns::sex)));
  figures.push_back(build_area_histogram_chart(areas_by_sex, tier_thresholds)
                        .render_figure("area-histogram-by-sex", "Box area, stacked by sex."));
  figures.push_back(build_area_ecdf_chart(areas_by_sex)
                        .render_figure("area-ecdf-by-sex", "The cumulative distribution of box area, by sex."));
}

}  // namespace

AreasByCategory group_areas_by_category(const Table& manifest, const Strings& categories) {
  AreasByCategory areas_by_category;
  if (!manifest.has_column(columns::area)) return areas_by_category;
  const OptionalNumbers areas = manifest.parse_numeric_column(columns::area);
  for (size_t row = 0; row < areas.size(); ++row) {
    if (const double area = areas[row].value_or(0); area > 0) areas_by_category[categories[row]].push_back(area);
  }
  for (auto& [name, values] : areas_by_category) std::ranges::sort(values);
  return areas_by_category;
}

std::vector<ReportFigure> build_cohort_figures(const Table& manifest, const std::vector<double>& tier_thresholds) {
  const Strings& labels = manifest.get_column(columns::label);
  const Strings distinct_labels = list_distinct_labels(labels);
  std::vector<ReportFigure> figures;
  if (distinct_labels.empty() || distinct_labels.size() > palette_size) return figures;
  add_area_figures(manifest, tier_thresholds, figures);
  if (manifest.has_column(columns::sex)) {
    figures.push_back(
        build_composition_chart("Label", distinct_labels, labels, read_categorical_column(manifest, columns::sex))
            .render_figure("sex-by-label", "Sex, by label."));
  }
  if (manifest.has_column(columns::split)) {
    figures.push_back(build_composition_chart("Split", split_names, manifest.get_column(columns::split), labels)
                          .render_figure("split-composition", "Label counts in each split."));
  }
  return figures;
}

}  // namespace cxrsev
