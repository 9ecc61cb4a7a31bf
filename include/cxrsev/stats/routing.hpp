// Converts the probabilities of the three branches into one severity decision.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <string>

namespace cxrsev {

// Holds one value per tier: mild, moderate and severe.
using TierValues = std::array<double, 3>;

// Holds a row per grade from normal to severe: the weights of the three branch logits, then the intercept.
using MetaClassifierWeights = std::array<std::array<double, 4>, 4>;

struct RoutingRule {
  enum class Kind { cascade, highest_probability, meta_classifier };
  Kind kind = Kind::cascade;
  // Each branch's logit is divided by its temperature before routing.
  TierValues temperatures{1, 1, 1};
  TierValues thresholds{0.5, 0.85, 0.85};
  // A case is uncertain if a branch that the cascade evaluates has a probability within `margin` of its threshold.
  double margin = 0.05;
  // If set, applies the paper's equation 21 literally: the margin applies to all three branches, and a case is also
  // uncertain if all of its probabilities are below this value.
  std::optional<double> normal_threshold;
  MetaClassifierWeights meta_weights{};
  std::string model_id;  // the id of the branch models that the rule was fitted on; empty if unknown
};

void check_routing_rule(const RoutingRule& rule);

// Returns the index of the maximum. Ties resolve to the highest index, which is the most severe.
size_t argmax_most_severe(std::span<const double> values);
// Clamps `probability` to [1e-9, 1 - 1e-9] first, so the result is finite.
double compute_logit(double probability);
TierValues apply_temperature_scaling(const TierValues& probabilities, const TierValues& temperatures);
// Returns the probabilities of the grades from normal to severe. `probabilities` must be temperature-scaled.
std::array<double, 4> compute_meta_probabilities(const TierValues& probabilities, const MetaClassifierWeights& weights);

// Returns a tier label, `normal` or `uncertain`. `cascade` selects the most severe tier whose probability reaches its
// threshold. `highest_probability` selects the most probable tier if it reaches its threshold. That rule and
// `meta_classifier` also return `uncertain` if the top two probabilities are within the margin.
const std::string& route_case(const TierValues& probabilities, const RoutingRule& rule);

// Returns the mean of the tiers 1 to 3, weighted by their probabilities.
double compute_severity_index(const TierValues& probabilities);

// Returns the expected grade, from 0 (normal) to 3, of a cascade that stops at each branch with that branch's
// probability. Unlike compute_severity_index(), it is nondecreasing in every probability.
double compute_expected_severity(const TierValues& probabilities);

}  // namespace cxrsev
