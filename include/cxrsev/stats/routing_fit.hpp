// Fits routing rules to labeled cases. Except for fit_temperatures(), the functions require temperature-scaled
// probabilities and at least one case of every grade.
#pragma once

#include <vector>

#include "cxrsev/stats/routing.hpp"

namespace cxrsev {

struct GradedCase {
  TierValues probabilities{};
  int grade = 0;  // 0 for normal, else the tier
};

// Returns, for each branch, the temperature that minimizes the log loss of its binary task (normal vs. its tier).
TierValues fit_temperatures(std::span<const GradedCase> cases);

// Returns the cascade thresholds that maximize macro-F1, among about 100 candidates per branch, such that at least
// `min_sensitivity` of the severe cases reach the severe threshold plus `margin`. Throws an InputError if no candidate
// satisfies that constraint.
TierValues fit_cascade_thresholds(std::span<const GradedCase> cases, double min_sensitivity, double margin);
// Returns the threshold that maximizes macro-F1 for the rule that predicts normal when the highest branch probability
// is below the threshold.
double fit_highest_probability_threshold(std::span<const GradedCase> cases);
// Fits a multinomial logistic regression, equivalent to scikit-learn's with C=1 and balanced class weights.
MetaClassifierWeights fit_meta_classifier(std::span<const GradedCase> cases);

}  // namespace cxrsev
