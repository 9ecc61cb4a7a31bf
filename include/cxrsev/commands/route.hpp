// Declares the route command, which predicts each image's severity from the three branches' probabilities, or fits the
// routing rule.
#pragma once

#include "cxrsev/commands/common.hpp"
#include "cxrsev/core/json.hpp"
#include "cxrsev/formats/tables/manifest.hpp"
#include "cxrsev/pipeline/inputs/auxiliary_inputs.hpp"
#include "cxrsev/stats/routing.hpp"

namespace cxrsev {

inline const Strings fit_method_names{"macro-f1", "sensitivity", "highest-probability", "meta-classifier",
                                      "temperature"};

constexpr double default_target_sensitivity = 0.9;

struct RouteOptions {
  // The input is either `probabilities_file`, or both `branch_directories` and `image_paths`.
  fs::path probabilities_file;
  Paths branch_directories;
  Paths image_paths;
  AuxiliaryInputs auxiliary_inputs;
  bool skip_unreadable = false;

  // The rule is read from `rule_file` or has the defaults of RoutingRule. The other fields override it.
  fs::path rule_file;
  std::optional<TierValues> thresholds;
  std::optional<double> margin;
  std::optional<double> normal_threshold;

  std::string fit_method;                    // one of `fit_method_names`, or empty to apply a rule
  std::optional<double> target_sensitivity;  // for the method "sensitivity"
  fs::path output_file;
};

struct RouteResult {
  RoutingRule rule;
  std::string split;
  ValueCounts decision_counts;  // includes decisions with a count of 0
  size_t skipped_count = 0;
};

struct RouteFitResult {
  RoutingRule rule;
  std::string fit_method;
  // These fields describe the rows on which the rule was fitted.
  std::string manifest_hash;
  std::string split;
  size_t image_count = 0;
  double macro_f1 = 0;
  double severe_sensitivity = 0;
};

std::vector<OutputSpec> list_route_outputs(const RouteOptions& options);

// Applies the rule, and writes the table of decisions. Requires an empty `options.fit_method`.
RouteResult run_route(const RouteOptions& options, const Runtime& runtime);

// Fits a rule on the validation rows of `options.probabilities_file`, and writes the result as JSON.
RouteFitResult run_route_fit(const RouteOptions& options);
Json route_fit_result_to_json(const RouteFitResult& result);

}  // namespace cxrsev
