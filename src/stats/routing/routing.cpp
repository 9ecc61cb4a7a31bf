#include "cxrsev/stats/routing.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "cxrsev/core/error.hpp"
#include "cxrsev/formats/tables/labels.hpp"

namespace cxrsev {

namespace {

bool is_within_margin(double a, double b, const RoutingRule& rule) {
  // The epsilon excludes a distance of exactly one margin: in floating point, 0.85 - 0.8 is slightly less than 0.05.
  return std::abs(a - b) < rule.margin - 1e-12;
}

const std::string& route_by_cascade(const TierValues& probabilities, const RoutingRule& rule) {
  const auto is_borderline = [&](int tier) {
    return is_within_margin(probabilities[tier], rule.thresholds[tier], rule);
  };
  if (rule.normal_threshold && (std::ranges::max(probabilities) < *rule.normal_threshold || is_borderline(0) ||
                                is_borderline(1) || is_borderline(2))) {
    return uncertain_label;
  }
  for (const int tier : {2, 1, 0}) {
    if (is_borderline(tier)) return uncertain_label;
    if (probabilities[tier] >= rule.thresholds[tier]) return tier_labels[tier];
  }
  return normal_label;
}

template <size_t count>
bool are_top_two_within_margin(std::array<double, count> values, const RoutingRule& rule) {
  std::ranges::sort(values, std::greater());
  return is_within_margin(values[0], values[1], rule);
}

const std::string& route_by_highest_probability(const TierValues& probabilities, const RoutingRule& rule) {
  const size_t tier = argmax_most_severe(probabilities);
  if (is_within_margin(probabilities[tier], rule.thresholds[tier], rule)) return uncertain_label;
  if (probabilities[tier] < rule.thresholds[tier]) return normal_label;
  return are_top_two_within_margin(probabilities, rule) ? uncertain_label : tier_labels[tier];
}

const std::string& route_by_meta_classifier(const TierValues& probabilities, const RoutingRule& rule) {
  const std::array<double, 4> grade_probabilities = compute_meta_probabilities(probabilities, rule.meta_weights);
  if (are_top_two_within_margin(grade_probabilities, rule)) return uncertain_label;
  const size_t grade = argmax_most_severe(grade_probabilities);
  return grade == 0 ? normal_label : tier_labels[grade - 1];
}

}  // namespace

void check_routing_rule(const RoutingRule& rule) {
  const auto check_unit_range = [](const char* name, double value) {
    if (std::isnan(value) || value < 0 || value > 1) throw InputError("{} must be from 0 to 1, not {}", name, value);
  };
  for (const double threshold : rule.thresholds) check_unit_range("each --tau value", threshold);
  check_unit_range("--margin", rule.margin);
  check_unit_range("--tau-normal", rule.normal_threshold.value_or(0));
}

size_t argmax_most_severe(std::span<const double> values) {
  return values.rend() - std::ranges::max_element(values.rbegin(), values.rend()) - 1;
}

double compute_logit(double probability) {
  const double clamped_probability = std::clamp(probability, 1e-9, 1 - 1e-9);
  return std::log(clamped_probability / (1 - clamped_probability));
}

TierValues apply_temperature_scaling(const TierValues& probabilities, const TierValues& temperatures) {
  TierValues scaled_probabilities = probabilities;
  for (size_t tier = 0; tier < 3; ++tier) {
    if (temperatures[tier] != 1)
      scaled_probabilities[tier] = 1 / (1 + std::exp(-compute_logit(scaled_probabilities[tier]) / temperatures[tier]));
  }
  return scaled_probabilities;
}

std::array<double, 4> compute_meta_probabilities(const TierValues& probabilities,
                                                 const MetaClassifierWeights& weights) {
  const std::array features{compute_logit(probabilities[0]), compute_logit(probabilities[1]),
                            compute_logit(probabilities[2]), 1.0};
  std::array<double, 4> logits{};
  for (size_t grade = 0; grade < 4; ++grade) {
    logits[grade] = std::inner_product(features.begin(), features.end(), weights[grade].begin(), 0.0);
  }
  const double max_logit = std::ranges::max(logits);
  std::array<double, 4> grade_probabilities{};
  double sum = 0;
  for (size_t grade = 0; grade < 4; ++grade) sum += grade_probabilities[grade] = std::exp(logits[grade] - max_logit);
  for (double& probability : grade_probabilities) probability /= sum;
  return grade_probabilities;
}

const std::string& route_case(const TierValues& probabilities, const RoutingRule& rule) {
  const TierValues scaled_probabilities = apply_temperature_scaling(probabilities, rule.temperatures);
  if (rule.kind == RoutingRule::Kind::highest_probability)
    return route_by_highest_probability(scaled_probabilities, rule);
  return rule.kind == RoutingRule::Kind::meta_classifier ? route_by_meta_classifier(scaled_probabilities, rule)
                                                         : route_by_cascade(scaled_probabilities, rule);
}

double compute_severity_index(const TierValues& probabilities) {
  const auto [p1, p2, p3] = probabilities;
  return (p1 + 2 * p2 + 3 * p3) / (p1 + p2 + p3 + 1e-8);
}

double compute_expected_severity(const TierValues& probabilities) {
  const auto [p1, p2, p3] = probabilities;
  return 3 * p3 + (1 - p3) * (2 * p2 + (1 - p2) * p1);
}

}  // namespace cxrsev
