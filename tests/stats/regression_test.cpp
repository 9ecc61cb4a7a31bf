#include "cxrsev/stats/regression.hpp"

#include "cxrsev/core/random.hpp"
#include "support/severity.hpp"

namespace cxrsev {
namespace {

using Values = std::vector<double>;

TEST(Regression, MatchesScikitLearnAndSciPyOnAResample) {
  const Json& expected = get_severity_reference("metrics");
  for (const Metric& metric : compute_regression_metrics(Values(expected["targets"]), Values(expected["estimates"]),
                                                         expected["weights"].get<std::vector<float>>())) {
    EXPECT_NEAR(metric.value, expected[metric.name], 1e-12) << metric.name;
  }
}

TEST(Regression, CorrelationWithConstantIsNan) {
  EXPECT_TRUE(
      std::isnan(compute_regression_metrics(Values{1, 2, 4}, Values(3, 0.1), std::vector<float>(3, 1))[2].value));
}

TEST(Sparsification, IsTheMeanErrorOfTheMostCertainCases) {
  const Json& expected = get_severity_reference("metrics");
  Values errors = expected["targets"];
  for (size_t i = 0; i < errors.size(); ++i) errors[i] = std::abs(errors[i] - expected["estimates"][i].get<double>());
  const std::vector<float> unit_weights(errors.size(), 1);
  EXPECT_THAT(Sparsification(errors, Values(expected["deviations"])).compute_curve(unit_weights),
              testing::Pointwise(testing::DoubleNear(1e-12), Values(expected["sparsification"])));

  // With equal uncertainties, the curve is constant regardless of row order.
  EXPECT_THAT(Sparsification(errors, Values(errors.size(), 1)).compute_curve(unit_weights),
              testing::Each(testing::DoubleNear(expected["sparsification"][0], 1e-12)));
}

TEST(Conformal, QuantileAchievesNominalCoverage) {
  Random random(1);
  int covered_count = 0;
  constexpr int trial_count = 20'000;
  for (int trial = 0; trial < trial_count; ++trial) {
    Values scores(19);
    for (double& score : scores) score = random.uniform();
    covered_count += random.uniform() <= compute_conformal_quantile(scores, 0.9) ? 1 : 0;
  }
  EXPECT_NEAR(1.0 * covered_count / trial_count, 0.9, 0.007);
  EXPECT_TRUE(std::isinf(compute_conformal_quantile(Values(8, 1), 0.9)));
}

}  // namespace
}  // namespace cxrsev
