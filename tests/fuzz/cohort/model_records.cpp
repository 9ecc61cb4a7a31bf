// Fuzzes the readers of routing rules and ensemble records, and runs each rule or ensemble that parses successfully.
#include "cxrsev/stats/model_records.hpp"

#include <cmath>
#include <nlohmann/json.hpp>

#include "cxrsev/formats/tables/manifest.hpp"
#include "cxrsev/stats/voting.hpp"
#include "fuzz/harness.hpp"

namespace cxrsev {
namespace {

void fuzz_rule(std::string_view bytes) {
  const RoutingRule rule = parse_routing_rule(parse_json(bytes, "input"), "input");
  for (const TierValues& probabilities : {TierValues{0, 0, 0}, TierValues{1, 1, 1}, TierValues{0.3, 0.9, 0.5}}) {
    const std::string& decision = route_case(probabilities, rule);
    check_invariant(contains(graded_labels, decision) || decision == uncertain_label, "the decision is a grade");
  }
  const Json record = routing_rule_to_json(rule, "");
  check_invariant(routing_rule_to_json(parse_routing_rule(record, "output"), "") == record, "a rule round-trips");
}

Strings generate_rule_seeds() {
  Strings seeds;
  using enum RoutingRule::Kind;
  for (const auto kind : {cascade, highest_probability, meta_classifier})
    seeds.push_back(format_json(routing_rule_to_json({.kind = kind, .model_id = "m-0123456789abcdef"}, "macro-f1")));
  return seeds;
}

void fuzz_ensemble(std::string_view bytes) {
  const std::vector<double> weights = parse_ensemble_weights(parse_json(bytes, "input"), "input");
  const std::vector<Probabilities> members(weights.size(), {.class_count = 2, .values = {0.25, 0.75}});
  check_invariant(std::abs(soft_vote(members, weights).values[1] - 0.75) < 1e-5,
                  "voting on identical probabilities returns them unchanged");
}

Strings generate_ensemble_seeds() {
  return {R"({"format_version": 1, "members": [{"weight": 0.7}, {"weight": 0.3}, {"weight": 0}]})"};
}

const ReaderRegistration rule_reader("rule", {fuzz_rule, generate_rule_seeds});
const ReaderRegistration ensemble_reader("ensemble", {fuzz_ensemble, generate_ensemble_seeds});

}  // namespace
}  // namespace cxrsev
