#include "cxrsev/commands/route.hpp"

#include <nlohmann/json.hpp>

#include "branch_models.hpp"
#include "cxrsev/core/error.hpp"
#include "cxrsev/formats/tables/csv.hpp"
#include "cxrsev/formats/tables/provenance.hpp"
#include "cxrsev/pipeline/evaluation/held_out_predictions.hpp"
#include "cxrsev/pipeline/outputs.hpp"
#include "cxrsev/stats/branch_table.hpp"
#include "cxrsev/stats/classification.hpp"
#include "cxrsev/stats/model_records.hpp"
#include "cxrsev/stats/routing_fit.hpp"

namespace cxrsev {
namespace {

void check_auxiliary_inputs_have_models(const RouteOptions& options) {
  const AuxiliaryInputs& inputs = options.auxiliary_inputs;
  if (options.branch_directories.empty() && (!inputs.mask_directory.empty() || !inputs.embeddings_file.empty()))
    throw InputError("--masks and --embeddings require --models");
}

RoutingRule resolve_routing_rule(const RouteOptions& options) {
  RoutingRule rule{.normal_threshold = options.normal_threshold};
  if (!options.rule_file.empty()) {
    if (options.thresholds || options.normal_threshold)
      throw InputError("--rule is incompatible with --tau and --tau-normal, because the rule file sets the thresholds");
    rule = parse_routing_rule(read_json(options.rule_file), options.rule_file.string());
  }
  rule.thresholds = options.thresholds.value_or(rule.thresholds);
  rule.margin = options.margin.value_or(rule.margin);
  check_routing_rule(rule);
  return rule;
}

void check_rule_model_id(const fs::path& rule_file, const RoutingRule& rule, const ModelReference& branches) {
  if (rule_file.empty()) return;
  check_same_model({rule_file.string(), rule.model_id}, branches,
                   "a rule's temperatures and thresholds are valid only for the branches that it was fitted on");
}

void add_routing_decisions(Table& table, const RoutingRule& rule) {
  const std::vector<TierValues> probabilities_by_row = read_branch_probabilities(table);
  for (const std::string& name : branch_columns) table.set_column(name, table.parse_numeric_column(name));
  Strings decisions;
  OptionalNumbers severity_indices;
  OptionalNumbers expected_severities;
  for (const TierValues& probabilities : probabilities_by_row) {
    decisions.push_back(route_case(probabilities, rule));
    severity_indices.emplace_back(compute_severity_index(probabilities));
    expected_severities.emplace_back(compute_expected_severity(probabilities));
  }
  table.set_column(columns::decision, std::move(decisions));
  table.set_column("severity_index", severity_indices);
  table.set_column("expected_severity", expected_severities);
}

void check_route_fit_options(const RouteOptions& options) {
  check_auxiliary_inputs_have_models(options);
  if (!options.branch_directories.empty() || !options.image_paths.empty() || !options.rule_file.empty() ||
      options.normal_threshold) {
    throw InputError("--fit is incompatible with --models, --images, --rule and --tau-normal");
  }
  if (options.probabilities_file.empty())
    throw InputError("--fit needs a table of probabilities, such as the probabilities.csv of cross-infer");
  if (options.thresholds && options.fit_method != "temperature")
    throw InputError("--tau is incompatible with --fit {}; only --fit temperature accepts it", options.fit_method);
  if (options.target_sensitivity &&
      (options.fit_method != "sensitivity" || !(*options.target_sensitivity > 0) || *options.target_sensitivity > 1)) {
    throw InputError("--sensitivity requires --fit sensitivity, and must be in (0, 1]");
  }
  if (to_lower(options.output_file.extension().string()) == ".csv")
    throw InputError("--fit writes a rule, not a table: --out is '{}', expected a .json file",
                     options.output_file.string());
}

SplitRows select_rule_fitting_rows(const Table& table) {
  require_validation_rows(table, ", and fitting on another split would bias the results; use cross-infer --split val");
  SplitRows rows = select_split(table, "");
  const size_t leaked_count = find_leakage(rows.table).leaked_rows.size();
  if (leaked_count > 0) {
    throw InputError(
        "cannot fit a rule: {} of the {} selected rows of {} were used in training; use cross-infer --split val",
        leaked_count, rows.table.size(), table.file());
  }
  return rows;
}

std::vector<GradedCase> read_graded_cases(const Table& rows) {
  const std::vector<TierValues> probabilities = read_branch_probabilities(rows);
  const Strings& labels = rows.get_column(columns::label);
  std::vector<GradedCase> cases;
  ValidationErrors errors;
  for (size_t row = 0; row < labels.size(); ++row) {
    const auto grade = find_index(graded_labels, labels[row]);
    if (!grade)
      errors.add("{}: the label is '{}', not one of {}", rows.format_location(row), labels[row], join(graded_labels));
    cases.push_back({probabilities[row], static_cast<int>(grade.value_or(0))});
  }
  errors.throw_if_any();
  for (const std::string& label : graded_labels) {
    if (!contains(labels, label))
      throw InputError("{} has no validation row labeled {}; --fit requires every label", rows.file(), label);
  }
  return cases;
}

// Every method fits the temperatures first. The method "temperature" fits nothing else.
RoutingRule fit_rule_parameters(std::vector<GradedCase> cases, const RouteOptions& options) {
  RoutingRule rule{.temperatures = fit_temperatures(cases), .margin = options.margin.value_or(0)};
  rule.thresholds = options.thresholds.value_or(rule.thresholds);
  check_routing_rule(rule);
  for (GradedCase& graded_case : cases)
    graded_case.probabilities = apply_temperature_scaling(graded_case.probabilities, rule.temperatures);
  if (options.fit_method == "macro-f1") {
    rule.thresholds = fit_cascade_thresholds(cases, 0, 0);
  } else if (options.fit_method == "sensitivity") {
    rule.thresholds =
        fit_cascade_thresholds(cases, options.target_sensitivity.value_or(default_target_sensitivity), rule.margin);
  } else if (options.fit_method == "highest-probability") {
    rule.kind = RoutingRule::Kind::highest_probability;
    rule.thresholds.fill(fit_highest_probability_threshold(cases));
  } else if (options.fit_method == "meta-classifier") {
    rule.kind = RoutingRule::Kind::meta_classifier;
    rule.meta_weights = fit_meta_classifier(cases);
  }
  return rule;
}

std::vector<Metric> evaluate_routing_rule(const std::vector<GradedCase>& cases, const RoutingRule& rule) {
  ClassifiedCases routed_cases{.class_count = 4, .grades = {0, 1, 2, 3}};
  for (const auto& [probabilities, grade] : cases) {
    routed_cases.targets.push_back(grade);
    // The index `class_count` represents an uncertain decision.
    routed_cases.predicted.push_back(
        static_cast<int>(find_index(graded_labels, route_case(probabilities, rule)).value_or(4)));
  }
  return ClassificationEvaluator(routed_cases).compute_detailed_metrics(std::vector<float>(cases.size(), 1));
}

}  // namespace

std::vector<OutputSpec> list_route_outputs(const RouteOptions& options) {
  return {options.fit_method.empty() ? describe_table_output(options.output_file, TableKind::routing_decisions)
                                     : describe_json_output(options.output_file, "a routing rule", "temperatures")};
}

RouteResult run_route(const RouteOptions& options, const Runtime& runtime) {
  check_auxiliary_inputs_have_models(options);
  if (options.target_sensitivity) throw InputError("--sensitivity requires --fit sensitivity");
  RouteResult result{.rule = resolve_routing_rule(options)};
  const bool is_table_input = !options.probabilities_file.empty();
  if (options.branch_directories.empty() != is_table_input || options.image_paths.empty() != is_table_input) {
    throw InputError("route takes either a table of probabilities, or both --models and --images");
  }
  Table table;
  if (is_table_input) {
    table = read_image_table(options.probabilities_file);
    check_rule_model_id(options.rule_file, result.rule, {table.file(), get_model_id(table)});
  } else {
    const std::vector<ModelArtifact> branches = open_branch_models(options.branch_directories);
    check_rule_model_id(options.rule_file, result.rule, {"--models", combine_branch_ids(branches)});
    const Table manifest = read_input_rows(options.image_paths, options.auxiliary_inputs);
    const InferenceResult inference = run_inference(
        branches, manifest,
        {.skip_unreadable = options.skip_unreadable, .embeddings_file = options.auxiliary_inputs.embeddings_file},
        runtime);
    table = build_branch_probability_table(branches, inference);
    result.skipped_count = inference.skipped_rows.size();
  }
  add_routing_decisions(table, result.rule);
  write_csv(options.output_file, table);

  result.split = get_split_name(table);
  result.decision_counts = count_values(table.get_column(columns::decision));
  for (const std::string& name : {normal_label, tier_labels[0], tier_labels[1], tier_labels[2], uncertain_label}) {
    result.decision_counts.try_emplace(name, 0);
  }
  return result;
}

RouteFitResult run_route_fit(const RouteOptions& options) {
  check_route_fit_options(options);
  const SplitRows rows = select_rule_fitting_rows(read_image_table(options.probabilities_file));
  const std::vector<GradedCase> cases = read_graded_cases(rows.table);
  RoutingRule rule = fit_rule_parameters(cases, options);
  rule.model_id = get_model_id(rows.table);

  const std::vector<Metric> metrics = evaluate_routing_rule(cases, rule);
  RouteFitResult result{.rule = rule,
                        .fit_method = options.fit_method,
                        .manifest_hash = get_manifest_hash(rows.table),
                        .split = rows.name,
                        .image_count = cases.size(),
                        .macro_f1 = find_metric(metrics, "macro_f1").value,
                        .severe_sensitivity = find_metric(metrics, "severe_sensitivity").value};
  write_json(options.output_file, route_fit_result_to_json(result));
  return result;
}

Json route_fit_result_to_json(const RouteFitResult& result) {
  Json document = routing_rule_to_json(result.rule, result.fit_method);
  document[manifest_hash_column] = result.manifest_hash;
  document["split"] = result.split;
  document["images"] = result.image_count;
  document["when_fitted"] = {{"macro_f1", result.macro_f1}, {"severe_sensitivity", result.severe_sensitivity}};
  return document;
}

}  // namespace cxrsev
