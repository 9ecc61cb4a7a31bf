#include "cxrsev/stats/routing.hpp"

#include <algorithm>

#include "cxrsev/core/random.hpp"
#include "cxrsev/formats/tables/labels.hpp"
#include "support/files.hpp"

namespace cxrsev {
namespace {

size_t get_severity_grade(const std::string& decision) {
  return find_index({normal_label, tier_labels[0], tier_labels[1], tier_labels[2]}, decision).value_or(99);
}

TEST(Routing, SelectsMostSevereTierAtOrAboveThreshold) {
  EXPECT_EQ(route_case({0.1, 0.1, 0.95}, {}), tier_labels[2]);
  EXPECT_EQ(route_case({0.99, 0.95, 0.5}, {}), tier_labels[1]);
  EXPECT_EQ(route_case({0.7, 0.7, 0.7}, {}), tier_labels[0]);
  EXPECT_EQ(route_case({0.3, 0.7, 0.7}, {}), normal_label);
  EXPECT_EQ(route_case({0, 0, 0.85}, {.margin = 0}), tier_labels[2]);
}

TEST(Routing, MarginAppliesOnlyToEvaluatedBranches) {
  EXPECT_EQ(route_case({0.5, 0.85, 0.99}, {}), tier_labels[2]);
  EXPECT_EQ(route_case({0.99, 0.99, 0.82}, {}), uncertain_label);
  EXPECT_EQ(route_case({0.52, 0.1, 0.1}, {}), uncertain_label);
  EXPECT_EQ(route_case({0.45, 0.8, 0.8}, {}), normal_label);
}

TEST(Routing, Equation21AbstainsOnAnyBorderlineBranchOrAllLowProbabilities) {
  const RoutingRule equation_21_rule{.normal_threshold = 0.2};
  EXPECT_EQ(route_case({0.5, 0.1, 0.99}, equation_21_rule), uncertain_label);
  EXPECT_EQ(route_case({0.01, 0.01, 0.01}, equation_21_rule), uncertain_label);
  EXPECT_EQ(route_case({0.3, 0.1, 0.1}, equation_21_rule), normal_label);
}

TEST(Routing, SeverityIndexIsWeightedMeanTier) {
  EXPECT_NEAR(compute_severity_index({0.2, 0.3, 0.5}), 2.3, 1e-7);
  EXPECT_EQ(compute_severity_index({0, 0, 0}), 0);
}

TEST(Routing, InvariantsHoldForRandomRules) {
  Random random(1);
  const auto sample_tier_values = [&] { return TierValues{random.uniform(), random.uniform(), random.uniform()}; };
  for (int i = 0; i < 20'000; ++i) {
    const RoutingRule zero_margin_rule{.thresholds = sample_tier_values(), .margin = 0};
    const TierValues probabilities = sample_tier_values();
    TierValues increased_probabilities = probabilities;
    const size_t tier = random.uniform_index(3);
    increased_probabilities[tier] = random.uniform(probabilities[tier], 1);
    ASSERT_LE(get_severity_grade(route_case(probabilities, zero_margin_rule)),
              get_severity_grade(route_case(increased_probabilities, zero_margin_rule)));
    ASSERT_LE(get_severity_grade(route_case(increased_probabilities, zero_margin_rule)), 3);
    // A margin either preserves the decision or changes it to `uncertain`.
    ASSERT_THAT(route_case(probabilities, {.thresholds = zero_margin_rule.thresholds, .margin = 0.1}),
                testing::AnyOf(route_case(probabilities, zero_margin_rule), uncertain_label));
    ASSERT_THAT(compute_severity_index(probabilities), AllOf(testing::Gt(0.999), testing::Lt(3)));
  }
}

}  // namespace
}  // namespace cxrsev
