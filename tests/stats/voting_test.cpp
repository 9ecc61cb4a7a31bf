#include "cxrsev/stats/voting.hpp"

#include "support/files.hpp"

namespace cxrsev {
namespace {

Probabilities create_binary_probabilities(const std::vector<double>& positive_probabilities) {
  Probabilities probabilities{.class_count = 2};
  for (const double p : positive_probabilities) probabilities.values.insert(probabilities.values.end(), {1 - p, p});
  return probabilities;
}

TEST(Voting, FindsUniqueWeightsWithPerfectAccuracy) {
  // The first member's weight must be above 0.25 for the first case, and below 0.35 for the second.
  const std::vector members{create_binary_probabilities({0.8, 0.76}), create_binary_probabilities({0.4, 0.36}),
                            create_binary_probabilities({0, 1})};
  const std::vector<double> weights = fit_voting_weights(members, {1, 0}, "accuracy");
  EXPECT_THAT(weights, ElementsAre(0.3, 0.7, 0));
  EXPECT_THAT(soft_vote(members, weights).get_column(1), testing::Pointwise(testing::DoubleNear(1e-12), {0.52, 0.48}));
}

TEST(Voting, BreaksTiesByLogLoss) {
  EXPECT_THAT(
      fit_voting_weights(std::vector{create_binary_probabilities({0.6, 0.4}), create_binary_probabilities({0.9, 0.1}),
                                     create_binary_probabilities({0.7, 0.3})},
                         {1, 0}, "accuracy"),
      ElementsAre(0, 1, 0));
}

}  // namespace
}  // namespace cxrsev
