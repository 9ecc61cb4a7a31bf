// Implements two-sided paired tests of two models on the same cases, which may be clustered by patient.
#pragma once

#include <span>
#include <vector>

#include "cxrsev/formats/tables/row_groups.hpp"

namespace cxrsev {

// Takes the numbers of cases that only the first model, and only the second, classifies correctly. Uses the exact test
// if their sum is under 25, else the chi-squared test with continuity correction.
double compute_mcnemar_p_value(size_t only_first_count, size_t only_second_count);
// `outcomes` is 1 if only the first model is correct, -1 if only the second is, else 0. Returns
// compute_mcnemar_p_value() if no patient has two discordant cases, else Obuchowski's (1998) clustered test. That test
// is asymptotic, so if fewer than 25 patients favor either model, the result is at least the p-value of an exact sign
// test over those patients.
double compute_clustered_mcnemar_p_value(std::span<const int> outcomes, const RowGroups& patients);
// Runs DeLong's test of equal AUROCs with Obuchowski's (1997) clustered variance, which equals DeLong's for independent
// cases. Returns NaN if either class has fewer than two patients.
double compute_delong_p_value(std::span<const double> first_scores, std::span<const double> second_scores,
                              const std::vector<bool>& is_positive, const RowGroups& patients);

enum class PValueCorrection { bonferroni, holm };
// NaN entries remain NaN, and do not count toward the number of tests.
std::vector<double> adjust_p_values(std::span<const double> p_values, PValueCorrection correction);

}  // namespace cxrsev
