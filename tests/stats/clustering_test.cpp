// Tests the significance tests and confidence intervals on images that are clustered by patient.
#include "cxrsev/core/random.hpp"
#include "cxrsev/stats/classification_metrics.hpp"
#include "cxrsev/stats/significance.hpp"
#include "support/files.hpp"

namespace cxrsev {
namespace {

// Simulates two models of equal accuracy, whose scores are strongly correlated within each patient.
struct SimulatedCohort {
  SimulatedCohort(uint64_t seed, size_t patient_count, size_t images_per_patient, double image_noise) {
    Random random(seed);
    Random noise_random(seed + 1'000'000);
    for (size_t patient = 0; patient < patient_count; ++patient) {
      const bool label = patient % 2 == 0;
      const std::array scores{random.uniform() + (label ? 0.3 : 0), random.uniform() + (label ? 0.3 : 0)};
      for (size_t image = 0; image < images_per_patient; ++image) {
        patients.push_back(std::to_string(patient));
        is_positive.push_back(label);
        first_scores.push_back(scores[0] + image_noise * noise_random.uniform());
        second_scores.push_back(scores[1] + image_noise * noise_random.uniform());
        outcomes.push_back(static_cast<int>((first_scores.back() > 0.65) == label) -
                           static_cast<int>((second_scores.back() > 0.65) == label));
      }
    }
  }

  Strings patients;
  std::vector<bool> is_positive;
  std::vector<double> first_scores, second_scores;
  std::vector<int> outcomes;
};

TEST(ClusteredTests, RejectEqualModelsAtTheNominalRate) {
  constexpr int trial_count = 1000;
  int mcnemar_rejections = 0;
  int delong_rejections = 0;
  int unclustered_rejections = 0;
  for (uint64_t seed = 0; seed < trial_count; ++seed) {
    const SimulatedCohort cohort(seed, 100, 5, 0.05);
    const RowGroups patients = group_rows(cohort.patients);
    mcnemar_rejections += compute_clustered_mcnemar_p_value(cohort.outcomes, patients) < 0.05 ? 1 : 0;
    delong_rejections +=
        compute_delong_p_value(cohort.first_scores, cohort.second_scores, cohort.is_positive, patients) < 0.05 ? 1 : 0;
    unclustered_rejections +=
        compute_clustered_mcnemar_p_value(cohort.outcomes, group_rows(Strings(500))) < 0.05 ? 1 : 0;
  }
  EXPECT_NEAR(mcnemar_rejections, 50, 21);
  EXPECT_NEAR(delong_rejections, 50, 21);
  EXPECT_GT(unclustered_rejections, 250);
}

TEST(ClusteredTests, RepeatingEachImageLeavesDeLongsPValueUnchanged) {
  const auto compute_p_value = [](const SimulatedCohort& cohort) {
    return compute_delong_p_value(cohort.first_scores, cohort.second_scores, cohort.is_positive,
                                  group_rows(cohort.patients));
  };
  EXPECT_NEAR(compute_p_value({1, 40, 3, 0}), compute_p_value({1, 40, 1, 0}), 1e-12);
}

TEST(ClusteredTests, UseExactSignTestForFewDiscordantPatients) {
  std::vector<int> outcomes(128, 0);
  Strings patients(128);
  for (size_t row = 0; row < 28; ++row) {
    outcomes[row] = 1;
    patients[row] = std::to_string(row % 4);
  }
  EXPECT_EQ(compute_clustered_mcnemar_p_value(outcomes, group_rows(patients)), 0.125);
}

TEST(ClusteredTests, IgnoreConcordantImagesOfOnePatient) {
  std::vector<int> outcomes(31, 1);
  std::fill_n(outcomes.begin(), 11, -1);
  outcomes[0] = outcomes[1] = 0;
  Strings patients(31);
  patients[0] = patients[1] = "a";
  EXPECT_EQ(compute_clustered_mcnemar_p_value(outcomes, group_rows(patients)), compute_mcnemar_p_value(20, 9));
}

TEST(ClusteredIntervals, CountPatientOncePerClass) {
  ClassifiedCases cases{.class_count = 2, .positive_class = 1};
  Strings patients;
  for (int row = 0; row < 300; ++row) {
    cases.targets.push_back(row < 30 ? 1 : 0);
    patients.push_back(std::to_string(row % 30));
  }
  cases.predicted = cases.targets;
  const std::vector<Estimate> metrics =
      compute_classification_metrics(cases, patients, {.resample_count = 100}).metrics;
  for (const char* name : {"accuracy", "sensitivity", "specificity", "ppv", "npv"})
    EXPECT_NEAR(find_estimate(metrics, name)->interval.low, compute_wilson_interval(1, 30).low, 1e-6) << name;
}

TEST(ClusteredIntervals, PerfectRecallUsesClassPatientCount) {
  ClassifiedCases cases{.class_count = 2, .positive_class = 1};
  Strings patients;
  for (int row = 0; row < 440; ++row) {
    cases.targets.push_back(row < 400 ? 0 : 1);
    patients.push_back(std::to_string(row < 400 ? row : 400 + row % 2));
  }
  cases.predicted = cases.targets;
  const std::vector<Estimate> metrics =
      compute_classification_metrics(cases, patients, {.resample_count = 100}).metrics;
  EXPECT_NEAR(find_estimate(metrics, "sensitivity")->interval.low, compute_wilson_interval(1, 2).low, 1e-6);
  EXPECT_NEAR(find_estimate(metrics, "specificity")->interval.low, compute_wilson_interval(1, 400).low, 1e-6);
  EXPECT_NEAR(find_estimate(metrics, "kappa")->interval.low, compute_wilson_interval(1, 2).low, 1e-6);
}

}  // namespace
}  // namespace cxrsev
