#include "cxrsev/stats/classification.hpp"

#include <cmath>
#include <nlohmann/json.hpp>

#include "cxrsev/core/json.hpp"
#include "cxrsev/stats/classification_metrics.hpp"
#include "cxrsev/stats/distribution.hpp"
#include "cxrsev/stats/intervals.hpp"
#include "support/files.hpp"

namespace cxrsev {
namespace {

// Returns the cases of the confusion matrix `counts`, whose rows are the target classes.
ClassifiedCases create_binary_cases(const std::vector<std::vector<int>>& counts) {
  ClassifiedCases cases{.class_count = 2, .targets = {}, .predicted = {}, .probabilities = {}, .positive_class = 1};
  for (const int target_class : {0, 1}) {
    for (size_t predicted_class = 0; predicted_class < counts[target_class].size(); ++predicted_class) {
      cases.targets.insert(cases.targets.end(), counts[target_class][predicted_class], target_class);
      cases.predicted.insert(cases.predicted.end(), counts[target_class][predicted_class],
                             static_cast<int>(predicted_class));
    }
  }
  return cases;
}

std::map<std::string, Estimate> compute_estimates(const ClassifiedCases& cases, size_t images_per_patient) {
  Strings patients;
  for (size_t i = 0; i < cases.targets.size(); ++i) patients.push_back(std::to_string(i / images_per_patient));
  const ClassificationEvaluator evaluator(cases);
  std::map<std::string, Estimate> estimates_by_name;
  for (const Estimate& estimate :
       estimate_metrics([&](auto weights) { return evaluator.compute_metrics(weights); }, patients, {})) {
    estimates_by_name[estimate.name] = estimate;
  }
  return estimates_by_name;
}

TEST(Metrics, MatchScikitLearn) {
  for (const Json& reference_case : read_json(get_source_path("tests/reference/metrics.json"))) {
    const Probabilities probabilities{.class_count = reference_case["classes"],
                                      .values = reference_case["probabilities"]};
    const ClassificationEvaluator evaluator(
        {.class_count = reference_case["classes"],
         .targets = reference_case["targets"],
         .predicted = probabilities.argmax(),
         .probabilities = probabilities,
         .positive_class = reference_case["classes"] == 2 ? std::optional(1) : std::nullopt});
    const std::vector<Metric> metrics = evaluator.compute_metrics(reference_case["weights"].get<std::vector<float>>());
    for (const auto& [name, expected] : reference_case["expected"].items()) {
      EXPECT_THAT(find_metric(metrics, name).value,
                  testing::NanSensitiveDoubleNear(expected.is_null() ? NAN : expected.get<double>(), 1e-12))
          << name;
    }
  }
}

TEST(Metrics, CalibrationErrorComparesConfidenceWithAccuracyInEachBin) {
  // The accuracy is 0.5 at confidence 0.9, and 1 at confidence 0.7.
  const Probabilities probabilities{.class_count = 2, .values = {0.1, 0.9, 0.1, 0.9, 0.7, 0.3}};
  const ClassificationEvaluator evaluator({2, {1, 0, 0}, probabilities.argmax(), probabilities, 1});
  EXPECT_NEAR(find_metric(evaluator.compute_metrics(), "ece").value, (2 * 0.4 + 0.3) / 3, 1e-12);
}

TEST(Metrics, AbstentionCountsAsError) {
  const auto metrics = ClassificationEvaluator(create_binary_cases({{4, 0, 0}, {0, 1, 3}})).compute_metrics();
  EXPECT_EQ(find_metric(metrics, "accuracy").value, 5.0 / 8);
  EXPECT_EQ(find_metric(metrics, "sensitivity").value, 0.25);
}

TEST(Metrics, ReproduceSeverityPaperAccuracies) {
  const auto compute_accuracy = [](const std::vector<std::vector<int>>& counts) {
    return compute_estimates(create_binary_cases(counts), 1).at("accuracy").value;
  };
  EXPECT_NEAR(compute_accuracy({{1721, 49}, {72, 328}}), 0.9442, 5e-5);
  EXPECT_NEAR(compute_accuracy({{1752, 18}, {29, 372}}), 0.9784, 5e-5);
  EXPECT_NEAR(compute_accuracy({{1764, 6}, {16, 385}}), 0.9899, 5e-5);
}

TEST(Metrics, AbstentionImprovesOnlyNonAbstainedMetrics) {
  // The classes are severe, normal and mild; 3 is an abstention.
  ClassifiedCases cases{
      .class_count = 3, .targets = {0, 0, 0, 1, 1, 2}, .predicted = {0, 0, 2, 1, 2, 2}, .grades = {2, 0, 1}};
  const ClassificationMetrics without_abstention = compute_classification_metrics(cases, Strings(6), {});
  cases.predicted = {0, 0, 3, 1, 3, 2};
  const ClassificationMetrics with_abstention = compute_classification_metrics(cases, Strings(6), {});
  const auto get_value = [](const std::vector<Estimate>& metrics, const char* name) {
    return find_estimate(metrics, name)->value;
  };
  for (const ClassificationMetrics& result : {without_abstention, with_abstention}) {
    EXPECT_EQ(get_value(result.metrics, "severe_sensitivity"), 2.0 / 3);
    EXPECT_EQ(get_value(result.metrics, "under_triage"), 1.0 / 6);
    EXPECT_EQ(get_value(result.metrics, "over_triage"), 1.0 / 6);
  }
  EXPECT_LT(get_value(with_abstention.metrics, "quadratic_kappa"),
            get_value(without_abstention.metrics, "quadratic_kappa"));
  EXPECT_EQ(get_value(with_abstention.metrics, "uncertain_share"), 2.0 / 6);
  EXPECT_EQ(get_value(with_abstention.non_abstained_metrics, "accuracy"), 1);
  EXPECT_LT(find_estimate(with_abstention.non_abstained_metrics, "macro_f1")->interval.low, 0.5);
  EXPECT_TRUE(without_abstention.non_abstained_metrics.empty());
}

TEST(Intervals, WilsonReproducesPediatricPaper) {
  const auto estimates = compute_estimates(create_binary_cases({{230, 8}, {5, 637}}), 1);
  const std::map<std::string, Interval> published_intervals{{"accuracy", {97.49, 99.13}},
                                                            {"sensitivity", {98.19, 99.67}},
                                                            {"specificity", {93.51, 98.29}},
                                                            {"ppv", {97.57, 99.37}},
                                                            {"npv", {95.12, 99.09}}};
  for (const auto& [name, interval] : published_intervals) {
    EXPECT_NEAR(100 * estimates.at(name).interval.low, interval.low, 0.005) << name;
    EXPECT_NEAR(100 * estimates.at(name).interval.high, interval.high, 0.005) << name;
  }
}

TEST(Intervals, IdenticalImagesOfOnePatientCountOnce) {
  const Estimate accuracy = compute_estimates(create_binary_cases({{640, 160}, {160, 640}}), 4).at("accuracy");
  EXPECT_EQ(accuracy.method, "patient bootstrap");
  EXPECT_NEAR(accuracy.interval.high - accuracy.interval.low, 2 * 1.96 * std::sqrt(0.8 * 0.2 / 400), 0.006);
}

TEST(Intervals, PerfectSensitivityHasNonzeroWidth) {
  const Estimate sensitivity = compute_estimates(create_binary_cases({{20, 4}, {0, 20}}), 2).at("sensitivity");
  EXPECT_DOUBLE_EQ(sensitivity.interval.low, compute_wilson_interval(1, 10).low);
}

TEST(Distribution, QuartilesMatchNumPy) {
  const BranchResponseSummary response = summarize_branch_response({0.9, 0.1, 0.5, 0.7});
  EXPECT_DOUBLE_EQ(response.mean, 0.55);
  EXPECT_DOUBLE_EQ(response.median, 0.6);
  EXPECT_DOUBLE_EQ(response.lower_quartile, 0.4);
  EXPECT_DOUBLE_EQ(response.upper_quartile, 0.75);
  EXPECT_EQ(response.fraction_above_half, 0.5);
}

}  // namespace
}  // namespace cxrsev
