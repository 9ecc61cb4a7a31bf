// Compares the statistics with reference values that scripts/reference/statistics_cases.py computed with other
// libraries.
#include <cmath>
#include <nlohmann/json.hpp>

#include "cxrsev/core/json.hpp"
#include "cxrsev/formats/tables/labels.hpp"
#include "cxrsev/stats/classification_metrics.hpp"
#include "cxrsev/stats/curves.hpp"
#include "cxrsev/stats/distribution.hpp"
#include "cxrsev/stats/routing_fit.hpp"
#include "cxrsev/stats/significance.hpp"
#include "support/files.hpp"

namespace cxrsev {
namespace {

using Values = std::vector<double>;

const Json& get_reference(const char* key) {
  static const Json document = read_json(get_source_path("tests/reference/statistics.json"));
  return document.at(key);
}

auto is_near(const Json& expected, double tolerance = 1e-12) {
  Values values;
  for (const Json& value : expected) values.push_back(value.is_null() ? NAN : value.get<double>());
  return testing::Pointwise(testing::NanSensitiveDoubleNear(tolerance), values);
}

template <class Items, class ValueGetter>
Values collect_values(const Items& items, ValueGetter get_value) {
  Values values;
  for (const auto& item : items) values.push_back(std::invoke(get_value, item));
  return values;
}

ClassifiedCases load_first_model_cases() {
  ClassifiedCases cases{.class_count = 2,
                        .targets = get_reference("two_classes")["targets"],
                        .probabilities = {.class_count = 2},
                        .positive_class = 1};
  for (const double p : get_reference("two_classes")["first"])
    cases.probabilities.values.insert(cases.probabilities.values.end(), {1 - p, p});
  cases.predicted = cases.probabilities.argmax();
  return cases;
}

std::vector<GradedCase> load_graded_cases() {
  std::vector<GradedCase> cases;
  for (const int grade : get_reference("routing")["grades"])
    cases.push_back({get_reference("routing")["probabilities"][cases.size()], grade});
  return cases;
}

double compute_routing_metric(const char* metric_name, const RoutingRule& rule) {
  ClassifiedCases cases{.class_count = 4, .grades = {0, 1, 2, 3}};
  for (const auto& [probabilities, grade] : load_graded_cases()) {
    cases.targets.push_back(grade);
    cases.predicted.push_back(find_index(graded_labels, route_case(probabilities, rule)).value_or(4));
  }
  return find_metric(
             ClassificationEvaluator(cases).compute_detailed_metrics(std::vector<float>(cases.targets.size(), 1)),
             metric_name)
      .value;
}

TEST(Reference, McNemarCorrectionsAndWilsonMatchStatsmodels) {
  for (const Json& reference_case : get_reference("mcnemar"))
    EXPECT_NEAR(compute_mcnemar_p_value(reference_case[0], reference_case[1]), reference_case[2], 1e-12)
        << reference_case;
  EXPECT_EQ(compute_mcnemar_p_value(13, 13), 1);  // statsmodels' continuity correction overshoots to 0.845
  const Values p_values = get_reference("p_values");
  EXPECT_THAT(adjust_p_values(p_values, PValueCorrection::bonferroni), is_near(get_reference("bonferroni")));
  EXPECT_THAT(adjust_p_values(p_values, PValueCorrection::holm), is_near(get_reference("holm")));
  EXPECT_THAT(adjust_p_values(Values{NAN, 0.01}, PValueCorrection::bonferroni), is_near({nullptr, 0.01}));
  for (const Json& reference_case : get_reference("wilson")) {
    const auto [low, high] =
        compute_wilson_interval(reference_case[0].get<double>() / reference_case[1].get<double>(), reference_case[1]);
    EXPECT_THAT((Values{low, high}), is_near({reference_case[2], reference_case[3]}));
  }
}

TEST(Reference, DeLongMatchesItsDefinition) {
  const Values first_scores = get_reference("two_classes")["first"];
  const Values second_scores = get_reference("two_classes")["second"];
  const std::vector<int> targets = load_first_model_cases().targets;
  const std::vector<bool> is_positive(targets.begin(), targets.end());
  const RowGroups patients = group_rows(Strings(targets.size()));
  EXPECT_NEAR(compute_delong_p_value(first_scores, second_scores, is_positive, patients),
              get_reference("two_classes")["delong_p"], 1e-12);
  EXPECT_EQ(compute_delong_p_value(first_scores, first_scores, is_positive, patients), 1);
  EXPECT_TRUE(
      std::isnan(compute_delong_p_value(first_scores, second_scores, std::vector(targets.size(), true), patients)));
}

TEST(Reference, CurvesMatchScikitLearn) {
  const Json& expected = get_reference("two_classes");
  const auto points = compute_operating_points(load_first_model_cases(), 1);
  EXPECT_THAT(collect_values(points, &OperatingPoint::sensitivity), is_near(expected["true_positive_rates"]));
  EXPECT_THAT(collect_values(points, [](const auto& point) { return 1 - point.specificity(); }),
              is_near(expected["false_positive_rates"]));
  EXPECT_EQ(find_operating_point(points, 0.5).accuracy(),
            find_metric(ClassificationEvaluator(load_first_model_cases()).compute_metrics(), "accuracy").value);
  EXPECT_EQ(find_operating_point(points, points[3].threshold).true_positives, points[3].true_positives);
  const auto bins = compute_reliability_bins(load_first_model_cases(), 1, 15);
  EXPECT_THAT(collect_values(bins, &ReliabilityBin::observed_fraction), is_near(expected["observed"]));
  EXPECT_THAT(collect_values(bins, &ReliabilityBin::mean_probability), is_near(expected["predicted"]));
}

TEST(Reference, BootstrapAndKernelDensityMatchSciPy) {
  const Json& expected = get_reference("two_classes");
  const auto [low, high] =
      find_estimate(
          compute_classification_metrics(load_first_model_cases(), Strings(200), {.resample_count = 10'000}).metrics,
          "auroc")
          ->interval;
  EXPECT_THAT((Values{low, high}), is_near(expected["auroc_interval"], 0.003));
  EXPECT_THAT(estimate_kernel_density(expected["first"].get<Values>(), Values{0.1, 0.5}), is_near(expected["density"]));
}

TEST(Reference, PerClassMetricsAndQuadraticKappaMatchScikitLearn) {
  for (const Json& reference_case : get_reference("graded")) {
    const ClassificationMetrics result = compute_classification_metrics({.class_count = 4,
                                                                         .targets = reference_case["targets"],
                                                                         .predicted = reference_case["predicted"],
                                                                         .grades = {0, 1, 2, 3}},
                                                                        Strings(80), {});
    EXPECT_NEAR(find_estimate(result.metrics, "quadratic_kappa")->value, reference_case["quadratic_kappa"], 1e-12);
    for (const char* name : {"precision", "recall", "f1"}) {
      EXPECT_THAT(collect_values(result.per_class_metrics,
                                 [&](const auto& class_metrics) { return find_estimate(class_metrics, name)->value; }),
                  is_near(reference_case[name]))
          << name;
    }
  }
}

TEST(Reference, TemperaturesAndTheMetaClassifierMatchSciPyAndScikitLearn) {
  EXPECT_THAT(fit_temperatures(load_graded_cases()), is_near(get_reference("routing")["temperatures"], 1e-5));
  const MetaClassifierWeights weights = fit_meta_classifier(load_graded_cases());
  for (size_t i = 0; i < load_graded_cases().size(); ++i) {
    EXPECT_THAT(compute_meta_probabilities(load_graded_cases()[i].probabilities, weights),
                is_near(get_reference("routing")["meta_probabilities"][i], 1e-5));
  }
}

TEST(Reference, FittedThresholdsMatchExhaustiveSearch) {
  EXPECT_NEAR(compute_routing_metric("macro_f1",
                                     {.thresholds = fit_cascade_thresholds(load_graded_cases(), 0, 0), .margin = 0}),
              get_reference("routing")["best_macro_f1"], 1e-12);
  for (const double margin : {0.0, 0.02}) {
    EXPECT_EQ(compute_routing_metric(
                  "severe_sensitivity",
                  {.thresholds = fit_cascade_thresholds(load_graded_cases(), 1, margin), .margin = margin}),
              1);
  }
  RoutingRule rule{.kind = RoutingRule::Kind::highest_probability, .margin = 0};
  rule.thresholds.fill(fit_highest_probability_threshold(load_graded_cases()));
  const double fitted_macro_f1 = compute_routing_metric("macro_f1", rule);
  for (int step = 0; step <= 100; ++step) {
    rule.thresholds.fill(step / 100.0);
    EXPECT_LE(compute_routing_metric("macro_f1", rule), fitted_macro_f1);
  }
}

}  // namespace
}  // namespace cxrsev
