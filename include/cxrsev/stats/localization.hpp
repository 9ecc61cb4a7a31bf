// Measures how well saliency maps localize a region, such as the bounding boxes or the lungs.
#pragma once

#include <span>

#include "cxrsev/formats/artifacts/image_cache.hpp"
#include "cxrsev/formats/tables/table.hpp"
#include "cxrsev/stats/intervals.hpp"

namespace cxrsev {

inline const Strings region_names{"boxes", "lungs"};

struct Localization {
  bool is_peak_inside = false;
  double fraction_inside = 0;  // of the total saliency
  double area_fraction = 0;    // region area / image area: the chance level of both metrics
};

// Returns the index of the maximum of a square map, or nullopt if no value is positive. Upsampling makes a coarse map
// constant from the center of each border cell to the edge, so ties resolve to the pixel nearest the image center.
std::optional<size_t> find_saliency_peak(std::span<const float> saliency);

// The region consists of the nonzero pixels of `region_mask`. An all-zero saliency map counts as a miss.
Localization compute_localization(std::span<const float> saliency, const Pixels& region_mask);

// Adds REGION_peak_inside, REGION_share_inside and REGION_area, blank for images with no such region.
void set_localization_columns(Table& table, const std::string& region,
                              const std::vector<std::optional<Localization>>& localizations);

struct RegionMetrics {
  std::string region;
  size_t image_count = 0;
  std::vector<Estimate> metrics;  // pointing_game, share_inside and chance
};

// Aggregates the columns of set_localization_columns(), for each region that at least one image has.
std::vector<RegionMetrics> compute_region_metrics(const Table& table, const BootstrapOptions& options);

}  // namespace cxrsev
