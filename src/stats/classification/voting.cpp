#include "cxrsev/stats/voting.hpp"

#include <algorithm>
#include <cmath>
#include <span>

#include "cxrsev/core/parallel.hpp"

namespace cxrsev {
namespace {

// Returns every weight vector whose entries are multiples of 0.1 and sum to 1.
std::vector<std::vector<double>> build_voting_weight_grid(size_t member_count) {
  constexpr size_t step_count = 10;
  // Stars and bars: each permutation of 10 stars ('.') and member_count - 1 bars ('|') is one weight vector.
  std::string arrangement = std::string(step_count, '.') + std::string(member_count - 1, '|');
  std::vector<std::vector<double>> grid;
  do {
    auto& weights = grid.emplace_back();
    for (const std::string& stars : split_text(arrangement, '|'))
      weights.push_back(static_cast<double>(stars.size()) / step_count);
  } while (std::ranges::next_permutation(arrangement).found);
  return grid;
}

}  // namespace

Probabilities soft_vote(std::span<const Probabilities> members, std::span<const double> weights) {
  Probabilities mean_probabilities{.class_count = members.front().class_count,
                                   .values = std::vector<double>(members.front().values.size())};
  for (size_t member = 0; member < members.size(); ++member) {
    for (size_t i = 0; i < mean_probabilities.values.size(); ++i)
      mean_probabilities.values[i] += weights[member] * members[member].values[i];
  }
  // Rounding error could otherwise produce a probability above 1.
  for (double& value : mean_probabilities.values) value = std::min(value, 1.0);
  return mean_probabilities;
}

SelectionScore compute_selection_score(const Probabilities& probabilities, const std::vector<int>& targets,
                                       const std::string& metric_name) {
  const ConfusionMatrix confusion({.class_count = static_cast<int>(probabilities.class_count),
                                   .targets = targets,
                                   .predicted = probabilities.argmax()});
  const std::vector<Metric> metrics = compute_confusion_metrics(confusion, std::nullopt);
  SelectionScore score{.metric_value = find_metric(metrics, metric_name).value};
  for (size_t row = 0; row < targets.size(); ++row)
    score.log_likelihood += std::log(std::max(probabilities.get_row(row)[targets[row]], 1e-15));
  return score;
}

std::vector<double> fit_voting_weights(std::span<const Probabilities> members, const std::vector<int>& targets,
                                       const std::string& metric_name) {
  const auto grid = build_voting_weight_grid(members.size());
  std::vector<SelectionScore> scores(grid.size());
  parallel_for(grid.size(), [&](size_t i) {
    scores[i] = compute_selection_score(soft_vote(members, grid[i]), targets, metric_name);
  });
  return grid[std::ranges::max_element(scores) - scores.begin()];
}

}  // namespace cxrsev
