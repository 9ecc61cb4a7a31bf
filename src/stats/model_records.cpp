#include "cxrsev/stats/model_records.hpp"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>

#include "cxrsev/core/error.hpp"

namespace cxrsev {
namespace {

constexpr int routing_rule_format_version = 1;
// The names are in the order of RoutingRule::Kind.
const Strings routing_rule_kind_names{"cascade", "highest-probability", "meta-classifier"};

template <class Array>
Array parse_fixed_size_array(const Json& values) {
  if (values.size() != std::tuple_size_v<Array>)
    throw InputError("{:.80} has the wrong length: {}, expected {}", format_json(values), values.size(),
                     std::tuple_size_v<Array>);
  return values.get<Array>();
}

}  // namespace

Json routing_rule_to_json(const RoutingRule& rule, const std::string& fit_name) {
  Json record{{"format_version", routing_rule_format_version},
              {"fit", fit_name},
              {"kind", routing_rule_kind_names[static_cast<size_t>(rule.kind)]},
              {"temperatures", rule.temperatures},
              {"margin", rule.margin}};
  if (rule.kind == RoutingRule::Kind::meta_classifier) {
    record["weights"] = rule.meta_weights;
  } else {
    record["tau"] = rule.thresholds;
  }
  record["model_id"] = rule.model_id;
  return record;
}

RoutingRule parse_routing_rule(const Json& record, const std::string& source) try {
  if (record.at("format_version") != routing_rule_format_version) {
    throw InputError("format_version is {}, expected {}", format_json(record["format_version"]),
                     routing_rule_format_version);
  }
  const auto kind = find_index(routing_rule_kind_names, format_json_unquoted(record.at("kind")));
  if (!kind)
    throw InputError("kind is {:.80}, expected one of {}", format_json(record.at("kind")),
                     join(routing_rule_kind_names));
  RoutingRule rule{.kind = static_cast<RoutingRule::Kind>(*kind),
                   .temperatures = parse_fixed_size_array<TierValues>(record.at("temperatures")),
                   .margin = record.at("margin"),
                   .model_id = record.value("model_id", "")};
  if (rule.kind == RoutingRule::Kind::meta_classifier) {
    rule.meta_weights = parse_fixed_size_array<MetaClassifierWeights>(record.at("weights"));
  } else {
    rule.thresholds = parse_fixed_size_array<TierValues>(record.at("tau"));
  }
  if (std::ranges::min(rule.temperatures) <= 0)
    throw InputError("temperatures is {}, expected positive values", format_json(record.at("temperatures")));
  check_routing_rule(rule);
  return rule;
} catch (const std::exception& error) {
  throw InputError("{} is not a valid rule from route --fit: {}", source, error.what());
}

std::vector<double> parse_ensemble_weights(const Json& record, const std::string& source) try {
  if (record.at("format_version") != ensemble_format_version) {
    throw InputError("{} has format version {}, and this build of cxrsev reads version {}; update cxrsev", source,
                     format_json(record["format_version"]), ensemble_format_version);
  }
  std::vector<double> weights;
  for (const Json& member : record.at("members")) weights.push_back(member.at("weight"));
  if (weights.empty() || std::ranges::min(weights) < 0 ||
      std::abs(std::reduce(weights.begin(), weights.end()) - 1) > 1e-6) {
    throw InputError("{} is corrupt: the member weights must be from 0 to 1, and sum to 1", source);
  }
  return weights;
} catch (const Json::exception& error) {
  throw InputError("{} is corrupt: {}", source, error.what());
}

}  // namespace cxrsev
