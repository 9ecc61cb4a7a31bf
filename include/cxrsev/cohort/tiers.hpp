// Assigns three severity tiers from the annotated opacity area.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "cxrsev/formats/tables/table.hpp"

namespace cxrsev {

// An area equal to a threshold belongs to the higher tier.
using TierThresholds = std::array<double, 2>;

struct PositiveSample {
  double area = 0;
  std::optional<bool> is_male;
};

// Returns the thresholds near the area tertiles that best balance the tiers' sizes and, where known, their sex ratios.
TierThresholds fit_tier_thresholds(std::vector<PositiveSample> positives);

struct TierAssignment {
  Table manifest;
  TierThresholds thresholds{};
  size_t positive_count = 0;
  size_t known_sex_positive_count = 0;
  size_t excluded_count = 0;
};

// Relabels positive images by tier, using `fixed_thresholds` or else fitted ones. RSNA's `not_normal` images are
// excluded unless `keep_not_normal` is set, which labels them `normal` and records the source label in `rsna_class`.
TierAssignment assign_tiers(const Table& manifest, const std::optional<TierThresholds>& fixed_thresholds,
                            bool keep_not_normal = false);

}  // namespace cxrsev
