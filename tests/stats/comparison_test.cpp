#include "cxrsev/stats/comparison.hpp"

#include <cmath>

#include "support/files.hpp"

namespace cxrsev {
namespace {

TEST(GeneralizationGap, HasTheIntervalOfTwoIndependentProportions) {
  const auto create_cohort = [](int correct_count) {
    Predictions predictions{
        .table = Table({"id"}), .classes = {"normal", "ill"}, .cases = {.class_count = 2, .positive_class = 1}};
    for (int i = 0; i < 1000; ++i) {
      predictions.table.add_row({std::to_string(i)});
      predictions.cases.targets.push_back(i % 2);
      predictions.cases.predicted.push_back(i < correct_count ? i % 2 : 1 - i % 2);
    }
    return predictions;
  };
  const Estimate gap = compute_generalization_gap(create_cohort(900), create_cohort(600), {}).differences.front();
  const double half_width = 1.96 * std::sqrt((0.9 * 0.1 + 0.6 * 0.4) / 1000);
  EXPECT_NEAR(gap.value, 0.3, 1e-12);
  EXPECT_NEAR(gap.interval.low, 0.3 - half_width, 0.004);
  EXPECT_NEAR(gap.interval.high, 0.3 + half_width, 0.004);
}

}  // namespace
}  // namespace cxrsev
