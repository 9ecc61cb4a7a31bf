// Implements soft voting, the weighted mean of several models' probabilities, and fits its weights.
#pragma once

#include <span>
#include <string>
#include <utility>

#include "cxrsev/stats/classification.hpp"

namespace cxrsev {

// All `members` must have the same rows and classes, and `weights` must sum to 1.
Probabilities soft_vote(std::span<const Probabilities> members, std::span<const double> weights);

inline const Strings voting_metric_names{"accuracy", "balanced_accuracy", "macro_f1"};

// Orders candidates by a metric of predicted classes. Ties are common, and resolve to the higher log-likelihood.
struct SelectionScore {
  double metric_value = 0;
  double log_likelihood = 0;

  auto operator<=>(const SelectionScore&) const = default;
};

SelectionScore compute_selection_score(const Probabilities& probabilities, const std::vector<int>& targets,
                                       const std::string& metric_name);

// With 10 members, the weight grid has 92,378 points.
constexpr size_t max_weighted_member_count = 10;

// Returns the weights with the highest SelectionScore, by exhaustive search over multiples of 0.1, including 0.
std::vector<double> fit_voting_weights(std::span<const Probabilities> members, const std::vector<int>& targets,
                                       const std::string& metric_name);

}  // namespace cxrsev
