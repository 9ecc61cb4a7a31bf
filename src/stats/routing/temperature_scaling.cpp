// Fits the temperature of each branch by minimizing its log loss.
#include <cmath>
#include <numeric>

#include "cxrsev/stats/routing_fit.hpp"

namespace cxrsev {

TierValues fit_temperatures(std::span<const GradedCase> cases) {
  TierValues temperatures{};
  for (int tier = 0; tier < 3; ++tier) {
    std::vector<double> signed_logits;  // positive if the branch is correct
    for (const GradedCase& graded_case : cases) {
      if (graded_case.grade == 0 || graded_case.grade == tier + 1)
        signed_logits.push_back((graded_case.grade == 0 ? -1 : 1) * compute_logit(graded_case.probabilities[tier]));
    }
    // Bisect, since the loss is convex in 1 / temperature. The bounds are needed for a branch without errors, whose
    // optimal temperature is 0.
    double low = 0.5;
    double high = 20;
    for (int iteration = 0; iteration < 40; ++iteration) {
      const double midpoint = temperatures[tier] = std::midpoint(low, high);
      double loss_slope = 0;
      for (const double signed_logit : signed_logits)
        loss_slope += signed_logit / (1 + std::exp(signed_logit / midpoint));
      (loss_slope > 0 ? high : low) = midpoint;
    }
  }
  return temperatures;
}

}  // namespace cxrsev
