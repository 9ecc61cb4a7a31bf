#include "cxrsev/stats/localization.hpp"

#include <algorithm>
#include <cmath>
#include <span>

namespace cxrsev {
namespace {

const Strings localization_column_suffixes{"_peak_inside", "_share_inside", "_area"};

}  // namespace

std::optional<size_t> find_saliency_peak(std::span<const float> saliency) {
  const float max_saliency = std::ranges::max(saliency);
  const auto map_size = static_cast<size_t>(std::lround(std::sqrt(saliency.size())));
  const auto compute_center_offset = [&](size_t index) {
    return static_cast<double>(index) - static_cast<double>(map_size - 1) / 2;
  };
  std::optional<size_t> peak_index;
  double min_distance = HUGE_VAL;
  for (size_t i = 0; i < saliency.size() && max_saliency > 0; ++i) {
    if (saliency[i] < max_saliency * (1 - 1e-6)) continue;
    const double distance = std::hypot(compute_center_offset(i / map_size), compute_center_offset(i % map_size));
    if (distance < min_distance) peak_index = i;
    min_distance = std::min(min_distance, distance);
  }
  return peak_index;
}

Localization compute_localization(std::span<const float> saliency, const Pixels& region_mask) {
  double total_saliency = 0;
  double inside_saliency = 0;
  double region_pixel_count = 0;
  for (size_t i = 0; i < saliency.size(); ++i) {
    total_saliency += saliency[i];
    inside_saliency += region_mask[i] == 0 ? 0 : saliency[i];
    region_pixel_count += region_mask[i] == 0 ? 0 : 1;
  }
  const auto peak_index = find_saliency_peak(saliency);
  return {.is_peak_inside = peak_index && region_mask[*peak_index] != 0,
          .fraction_inside = total_saliency > 0 ? inside_saliency / total_saliency : 0,
          .area_fraction = region_pixel_count / static_cast<double>(saliency.size())};
}

void set_localization_columns(Table& table, const std::string& region,
                              const std::vector<std::optional<Localization>>& localizations) {
  std::vector<OptionalNumbers> column_values(localization_column_suffixes.size(),
                                             OptionalNumbers(localizations.size()));
  for (size_t row = 0; row < localizations.size(); ++row) {
    if (const auto& localization = localizations[row]) {
      column_values[0][row] = localization->is_peak_inside ? 1 : 0;
      column_values[1][row] = localization->fraction_inside;
      column_values[2][row] = localization->area_fraction;
    }
  }
  for (size_t i = 0; i < localization_column_suffixes.size(); ++i)
    table.set_column(region + localization_column_suffixes[i], column_values[i]);
}

std::vector<RegionMetrics> compute_region_metrics(const Table& table, const BootstrapOptions& options) {
  std::vector<RegionMetrics> region_metrics;
  for (const std::string& region : region_names) {
    const Strings areas = table.get_column_or_blank(region + localization_column_suffixes.back());
    RowIndices rows;
    for (size_t row = 0; row < areas.size(); ++row) {
      if (!areas[row].empty()) rows.push_back(row);
    }
    if (rows.empty()) continue;

    const Table region_table = table.select_rows(rows);
    std::vector<std::vector<double>> values;
    for (const std::string& suffix : localization_column_suffixes)
      values.push_back(read_probability_column(region_table, region + suffix));
    const auto compute_metrics = [&](std::span<const float> weights) -> std::vector<Metric> {
      double image_count = 0;
      std::array<double, 3> sums{};
      for (size_t row = 0; row < weights.size(); ++row) {
        image_count += weights[row];
        for (size_t i = 0; i < sums.size(); ++i) sums[i] += weights[row] * values[i][row];
      }
      return {create_proportion_metric("pointing_game", sums[0], image_count),
              {"share_inside", sums[1] / image_count},
              {"chance", sums[2] / image_count}};
    };
    region_metrics.push_back(
        {region, rows.size(),
         estimate_metrics(compute_metrics, region_table.get_column_or_blank(columns::patient), options)});
  }
  return region_metrics;
}

}  // namespace cxrsev
