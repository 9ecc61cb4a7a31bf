#include "cxrsev/cohort/tiers.hpp"

#include <algorithm>

#include "cxrsev/core/random.hpp"
#include "cxrsev/formats/tables/manifest.hpp"
#include "support/files.hpp"

namespace cxrsev {
namespace {

// Returns the loss as docs/rsna.md defines it.
double compute_reference_loss(const std::vector<PositiveSample>& positives, const TierThresholds& thresholds) {
  std::array<double, 3> sizes{};
  std::array<double, 3> male_counts{};
  for (const auto& [area, is_male] : positives) {
    const size_t tier = (area >= thresholds[0] ? 1 : 0) + (area >= thresholds[1] ? 1 : 0);
    ++sizes[tier];
    male_counts[tier] += is_male == true ? 1 : 0;
  }
  const auto positive_count = static_cast<double>(positives.size());
  double loss = 0;
  for (size_t tier = 0; tier < 3; ++tier) {
    const double sex_imbalance =
        male_counts[tier] / sizes[tier] - (male_counts[0] + male_counts[1] + male_counts[2]) / positive_count;
    loss += std::pow((sizes[tier] - positive_count / 3) / (positive_count / 3), 2) +
            6 * sizes[tier] / positive_count * sex_imbalance * sex_imbalance;
  }
  return loss;  // NaN if a tier is empty
}

TEST(Tiers, FittedThresholdsMinimizeLoss) {
  for (uint64_t seed = 0; seed < 100; ++seed) {
    Random random(seed);
    std::vector<PositiveSample> positives{{1, true}, {2, false}, {3, true}};
    for (size_t i = random.uniform_index(80); i > 0; --i) {
      positives.push_back({1 + static_cast<double>(random.uniform_index(25)), random.bernoulli(0.4)});
    }
    const TierThresholds fitted_thresholds = fit_tier_thresholds(positives);
    EXPECT_EQ(std::ranges::count(positives, fitted_thresholds[0], &PositiveSample::area), 0);
    for (int low = 1; low < 25; ++low) {
      for (int high = low + 1; high < 25; ++high) {
        ASSERT_FALSE(compute_reference_loss(positives, {low + 0.5, high + 0.5}) <
                     compute_reference_loss(positives, fitted_thresholds) - 1e-12)
            << "seed " << seed;
      }
    }
    ASSERT_FALSE(std::isnan(compute_reference_loss(positives, fitted_thresholds)));
    random.shuffle(positives);
    EXPECT_EQ(fit_tier_thresholds(positives), fitted_thresholds);
  }
}

TEST(Tiers, AreaEqualToThresholdIsInHigherTier) {
  const Table manifest =
      parse_test_table("id,label,area\na,opacity,9\nb,opacity,10\nc,opacity,20\nd,not_normal,0\ne,normal,0\n");
  const TierAssignment tiers = assign_tiers(manifest, TierThresholds{10, 20});
  EXPECT_THAT(tiers.manifest.get_column("label"),
              ElementsAre(tier_labels[0], tier_labels[1], tier_labels[2], "normal"));
  EXPECT_EQ(tiers.excluded_count, 1);
  EXPECT_THAT(assign_tiers(manifest, {}).thresholds, ElementsAre(9.5, 15));
}

TEST(Tiers, RejectsInvalidAreasAndThresholds) {
  const auto capture_tier_error = [](const char* rows, std::optional<TierThresholds> thresholds = {}) {
    return capture_error_message(
        [&] { assign_tiers(parse_test_table(std::string("id,label,area\n") + rows), thresholds); });
  };
  EXPECT_THAT(capture_tier_error("a,opacity,5\nb,opacity,5\nc,opacity,6\n"), HasSubstr("three different areas"));
  EXPECT_THAT(capture_tier_error("a,opacity,\n"), HasSubstr("line 2: the label is 'opacity', but the area is missing"));
  EXPECT_THAT(capture_tier_error("a,opacity,5\n", TierThresholds{9, 3}), HasSubstr("two increasing areas"));
}

}  // namespace
}  // namespace cxrsev
