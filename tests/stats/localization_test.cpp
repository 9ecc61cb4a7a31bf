#include "cxrsev/stats/localization.hpp"

#include <algorithm>

#include "support/files.hpp"

namespace cxrsev {
namespace {

TEST(Localization, TiedPeakResolvesTowardImageCenter) {
  std::vector<float> saliency(36);
  for (const int pixel : {0, 1, 6, 7}) saliency[pixel] = 1;
  EXPECT_EQ(find_saliency_peak(saliency), 7);
  std::ranges::reverse(saliency);
  EXPECT_EQ(find_saliency_peak(saliency), 28);
}

TEST(Localization, ComputesRegionMetricsAndCountsZeroMapAsMiss) {
  const Pixels region_mask{255, 0, 0, 0};
  Table table = parse_test_table("id\na\nb\nc\nd\n");
  set_localization_columns(table, "boxes",
                           {compute_localization(std::vector{1.0F, 0.5F, 0.5F, 0.0F}, region_mask),
                            compute_localization(std::vector{0.25F, 1.0F, 1.0F, 0.25F}, region_mask),
                            compute_localization(std::vector<float>(4), region_mask), std::nullopt});
  const auto region_metrics = compute_region_metrics(table, {});
  ASSERT_EQ(region_metrics.size(), 1);
  EXPECT_EQ(region_metrics[0].image_count, 3);
  EXPECT_DOUBLE_EQ(find_estimate(region_metrics[0].metrics, "pointing_game")->value, 1.0 / 3);
  EXPECT_DOUBLE_EQ(find_estimate(region_metrics[0].metrics, "share_inside")->value, 0.2);
  EXPECT_DOUBLE_EQ(find_estimate(region_metrics[0].metrics, "chance")->value, 0.25);
}

}  // namespace
}  // namespace cxrsev
