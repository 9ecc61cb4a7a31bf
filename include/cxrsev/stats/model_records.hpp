// Parses and formats the JSON records of the models that are fitted on predictions: routing rules and ensembles.
#pragma once

#include <vector>

#include "cxrsev/core/json.hpp"
#include "cxrsev/stats/routing.hpp"

namespace cxrsev {

constexpr int ensemble_format_version = 1;

// `fit_name` is the value of route --fit.
Json routing_rule_to_json(const RoutingRule& rule, const std::string& fit_name);
// Throws an InputError that names `source` if the record is not a valid rule.
RoutingRule parse_routing_rule(const Json& record, const std::string& source);

// Returns the weight of each member. Throws an InputError that names `source` unless they are from 0 to 1 and sum to 1.
std::vector<double> parse_ensemble_weights(const Json& record, const std::string& source);

}  // namespace cxrsev
