#include "cxrsev/stats/conformal.hpp"

#include <gmock/gmock.h>

#include <cmath>
#include <numeric>

#include "cxrsev/core/random.hpp"
#include "cxrsev/stats/distribution.hpp"

namespace cxrsev {
namespace {

using testing::ElementsAre;

// Samples predictions from an overconfident model of four grades, the last of which is rare.
ClassifiedCases sample_cases(size_t case_count, Random& random) {
  ClassifiedCases cases{.class_count = 4, .probabilities = {.class_count = 4}, .grades = {0, 1, 2, 3}};
  while (cases.targets.size() < case_count) {
    const int target =
        cases.targets.emplace_back(random.bernoulli(0.15) ? 3 : static_cast<int>(random.uniform_index(3)));
    const double estimated_grade = 0.8 * target + random.uniform(-1.5, 1.5);
    std::vector<double> weights;
    for (const int grade : cases.grades)
      weights.push_back(std::exp(random.uniform() - 2 * std::abs(grade - estimated_grade)));
    for (const double weight : weights)
      cases.probabilities.values.push_back(weight / std::reduce(weights.begin(), weights.end()));
  }
  return cases;
}

// Returns the coverage of all cases and that of the rare class.
std::array<double, 2> compute_mean_coverage(double nominal_coverage, bool per_class) {
  Random random(1);
  std::array<std::vector<double>, 2> coverage_indicators;
  for (int split = 0; split < 1000; ++split) {
    const ConformalClassifier classifier(sample_cases(199, random), nominal_coverage, per_class);
    const ClassifiedCases test_cases = sample_cases(100, random);
    for (size_t row = 0; row < test_cases.targets.size(); ++row) {
      coverage_indicators[0].push_back(
          classifier.predict_set(test_cases.probabilities.get_row(row))[test_cases.targets[row]] ? 1 : 0);
      if (test_cases.targets[row] == 3) coverage_indicators[1].push_back(coverage_indicators[0].back());
    }
  }
  return {mean(coverage_indicators[0]), mean(coverage_indicators[1])};
}

TEST(Conformal, CoverageIsNominalOverRepeatedSplits) {
  // With 199 cases and no ties, the expected coverage is the nominal one exactly.
  for (const double nominal_coverage : {0.8, 0.9, 0.95})
    EXPECT_NEAR(compute_mean_coverage(nominal_coverage, false)[0], nominal_coverage, 0.005);
}

TEST(Conformal, RareClassCoverageRequiresPerClassCalibration) {
  EXPECT_LT(compute_mean_coverage(0.9, false)[1], 0.85);
  EXPECT_NEAR(compute_mean_coverage(0.9, true)[1], 0.91, 0.015);
}

TEST(Conformal, SetsAreNonemptyAndContiguousInGrade) {
  ClassifiedCases calibration{.class_count = 4, .targets = {1}, .probabilities = {4, {0.7, 0.3, 0, 0}}};
  const std::vector<double> bimodal_probabilities{0.5, 0.01, 0.48, 0.01};
  EXPECT_THAT(ConformalClassifier(calibration, 0.5, false).predict_set(bimodal_probabilities),
              ElementsAre(true, false, true, false));
  calibration.grades = {0, 1, 2, 3};
  const ConformalClassifier ordinal_classifier(calibration, 0.5, false);
  EXPECT_THAT(ordinal_classifier.predict_set(bimodal_probabilities), ElementsAre(true, true, true, false));
  EXPECT_THAT(ordinal_classifier.predict_set(std::vector{0.24, 0.24, 0.28, 0.24}),
              ElementsAre(false, false, true, false));
  EXPECT_THAT(ConformalClassifier(calibration, 0.9, false).predict_set(bimodal_probabilities), testing::Each(true));
}

}  // namespace
}  // namespace cxrsev
