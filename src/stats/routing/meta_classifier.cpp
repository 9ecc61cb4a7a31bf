// Fits the 16 parameters of the meta-classifier by Newton's method with step halving.
#include <algorithm>
#include <cmath>
#include <utility>

#include "cxrsev/stats/routing_fit.hpp"

namespace cxrsev {
namespace {

constexpr size_t meta_parameter_count = 16;
using MetaParameterVector = std::array<double, meta_parameter_count>;

struct MetaLossTerms {
  double loss = 0;
  MetaParameterVector gradient{};
  std::array<MetaParameterVector, meta_parameter_count> hessian{};
};

MetaLossTerms compute_meta_loss_terms(const MetaClassifierWeights& weights, std::span<const GradedCase> cases) {
  std::array<double, 4> grade_counts{};
  for (const GradedCase& graded_case : cases) ++grade_counts[graded_case.grade];
  MetaLossTerms terms;
  for (const auto& [probabilities, grade] : cases) {
    const double weight = static_cast<double>(cases.size()) / (4 * grade_counts[grade]);
    const std::array features{compute_logit(probabilities[0]), compute_logit(probabilities[1]),
                              compute_logit(probabilities[2]), 1.0};
    const std::array<double, 4> grade_probabilities = compute_meta_probabilities(probabilities, weights);
    terms.loss -= weight * std::log(grade_probabilities[grade]);
    for (size_t i = 0; i < meta_parameter_count; ++i) {
      terms.gradient[i] +=
          weight * features[i % 4] * (grade_probabilities[i / 4] - (std::cmp_equal(i / 4, grade) ? 1 : 0));
      for (size_t j = 0; j < meta_parameter_count; ++j) {
        const double curvature = grade_probabilities[i / 4] * ((i / 4 == j / 4 ? 1 : 0) - grade_probabilities[j / 4]);
        terms.hessian[i][j] += weight * curvature * features[i % 4] * features[j % 4];
      }
    }
  }
  for (size_t i = 0; i < meta_parameter_count; ++i) {
    // The intercepts get only a small penalty, which makes them identifiable: softmax ignores a common offset.
    const double penalty = i % 4 == 3 ? 1e-6 : 1;
    const double value = weights[i / 4][i % 4];
    terms.loss += penalty * value * value / 2;
    terms.gradient[i] += penalty * value;
    terms.hessian[i][i] += penalty;
  }
  return terms;
}

// Solves hessian * step = gradient by Gauss-Jordan elimination. The Hessian is positive definite, so it needs no
// pivoting.
MetaParameterVector compute_newton_step(MetaLossTerms terms) {
  auto& [loss, step, matrix] = terms;
  for (size_t pivot = 0; pivot < meta_parameter_count; ++pivot) {
    for (size_t row = 0; row < meta_parameter_count; ++row) {
      if (row == pivot) continue;
      const double factor = matrix[row][pivot] / matrix[pivot][pivot];
      for (size_t column = 0; column < meta_parameter_count; ++column)
        matrix[row][column] -= factor * matrix[pivot][column];
      step[row] -= factor * step[pivot];
    }
  }
  for (size_t i = 0; i < meta_parameter_count; ++i) step[i] /= matrix[i][i];
  return step;
}

}  // namespace

MetaClassifierWeights fit_meta_classifier(std::span<const GradedCase> cases) {
  MetaClassifierWeights weights{};
  MetaLossTerms current_terms = compute_meta_loss_terms(weights, cases);
  double step_size = 1;
  for (int iteration = 0; iteration < 200; ++iteration) {
    const MetaParameterVector step = compute_newton_step(current_terms);
    MetaClassifierWeights candidate_weights = weights;
    for (size_t i = 0; i < meta_parameter_count; ++i) candidate_weights[i / 4][i % 4] -= step_size * step[i];
    const MetaLossTerms candidate_terms = compute_meta_loss_terms(candidate_weights, cases);
    if (std::abs(candidate_terms.loss - current_terms.loss) < 1e-12 * current_terms.loss) break;
    if (candidate_terms.loss < current_terms.loss) {
      weights = candidate_weights;
      current_terms = candidate_terms;
      step_size = 1;
    } else {
      step_size /= 2;
    }
  }
  return weights;
}

}  // namespace cxrsev
