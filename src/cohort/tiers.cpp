#include "cxrsev/cohort/tiers.hpp"

#include <algorithm>
#include <cmath>
#include <span>

#include "cxrsev/cohort/rsna.hpp"
#include "cxrsev/core/error.hpp"
#include "cxrsev/formats/tables/manifest.hpp"

namespace cxrsev {
namespace {

constexpr double sex_imbalance_weight = 6;
constexpr size_t max_candidate_cut_count = 600;

// Cumulative counts of the positives below a cut, which is a rank in the positives sorted by area.
struct TierPrefixCounts {
  double image_count = 0;
  double known_sex_count = 0;
  double male_count = 0;
};

// Returns the size and sex imbalance of the tier between the cuts `start` and `end`.
double compute_tier_loss(const TierPrefixCounts& start, const TierPrefixCounts& end, const TierPrefixCounts& total) {
  const double size = end.image_count - start.image_count;
  const double known_sex_count = end.known_sex_count - start.known_sex_count;
  const double sex_imbalance = known_sex_count == 0 ? 0
                                                    : (end.male_count - start.male_count) / known_sex_count -
                                                          total.male_count / total.known_sex_count;
  return std::pow(3 * size / total.image_count - 1, 2) +
         sex_imbalance_weight * size / total.image_count * sex_imbalance * sex_imbalance;
}

// Returns at most `max_candidate_cut_count` of the sorted `cuts`, centered on `rank`.
std::span<const size_t> select_candidate_cuts(const std::vector<size_t>& cuts, size_t rank) {
  const size_t center = std::ranges::lower_bound(cuts, rank) - cuts.begin();
  const size_t first_index = center - std::min(center, max_candidate_cut_count / 2);
  return std::span(cuts).subspan(first_index, std::min(max_candidate_cut_count, cuts.size() - first_index));
}

// Throws InputError if `manifest` was stratified with `keep_not_normal` and `labels` differ from its labels. Such a
// manifest is stratified again only to exclude `not_normal`, so its tiers must not change.
void require_same_tiers(const Table& manifest, const Strings& labels) {
  if (!manifest.has_column(rsna_class_column) || labels == manifest.get_column(columns::label)) return;
  throw InputError("{} has tiers that refitting the thresholds would change; pass the same --thresholds as before",
                   manifest.file());
}

// Returns the labels in lowercase, with `not_normal` restored where it was relabeled `normal`.
Strings get_source_labels(const Table& manifest) {
  Strings labels = manifest.get_column(columns::label);
  const Strings rsna_classes = manifest.get_column_or_blank(rsna_class_column);
  for (size_t row = 0; row < labels.size(); ++row) {
    labels[row] = to_lower(labels[row]);
    if (labels[row] == normal_label && rsna_classes[row] == not_normal_label) labels[row] = not_normal_label;
  }
  return labels;
}

bool is_positive_label(const std::string& label) {
  return label == opacity_label || std::ranges::count(tier_labels, label) > 0;
}

Strings assign_tier_labels(Strings labels, const OptionalNumbers& areas, const TierThresholds& thresholds) {
  std::ranges::replace(labels, not_normal_label, normal_label);
  for (size_t row = 0; row < labels.size(); ++row) {
    if (is_positive_label(labels[row]))
      labels[row] =
          tier_labels[std::ranges::count_if(thresholds, [&](double threshold) { return areas[row] >= threshold; })];
  }
  return labels;
}

void check_tier_thresholds(const TierThresholds& thresholds) {
  if (thresholds[0] > 0 && thresholds[0] < thresholds[1]) return;
  throw InputError("--thresholds must be two increasing areas above 0, not {},{}", thresholds[0], thresholds[1]);
}

}  // namespace

TierThresholds fit_tier_thresholds(std::vector<PositiveSample> positives) {
  std::ranges::sort(positives, {}, &PositiveSample::area);
  std::vector<TierPrefixCounts> prefix_counts(1);
  std::vector<size_t> cuts;  // ranks that separate two different areas
  for (size_t rank = 0; rank < positives.size(); ++rank) {
    const auto& [area, is_male] = positives[rank];
    const TierPrefixCounts previous_counts = prefix_counts.back();
    prefix_counts.push_back({previous_counts.image_count + 1, previous_counts.known_sex_count + (is_male ? 1 : 0),
                             previous_counts.male_count + (is_male == true ? 1 : 0)});
    if (rank > 0 && area > positives[rank - 1].area) cuts.push_back(rank);
  }
  if (cuts.size() < 2) {
    throw InputError(
        "fitting three tiers requires positive images with at least three different areas, got {}; pass --thresholds "
        "instead",
        positives.empty() ? 0 : cuts.size() + 1);
  }

  const TierPrefixCounts& total = prefix_counts.back();
  double min_loss = INFINITY;
  TierThresholds best_thresholds{};
  const auto compute_midpoint = [&](size_t cut) { return (positives[cut - 1].area + positives[cut].area) / 2; };
  for (const size_t low_cut : select_candidate_cuts(cuts, positives.size() / 3)) {
    for (const size_t high_cut : select_candidate_cuts(cuts, 2 * positives.size() / 3)) {
      if (high_cut <= low_cut) continue;
      const double loss = compute_tier_loss({}, prefix_counts[low_cut], total) +
                          compute_tier_loss(prefix_counts[low_cut], prefix_counts[high_cut], total) +
                          compute_tier_loss(prefix_counts[high_cut], total, total);
      if (loss < min_loss) {
        min_loss = loss;
        best_thresholds = {compute_midpoint(low_cut), compute_midpoint(high_cut)};
      }
    }
  }
  return best_thresholds;
}

TierAssignment assign_tiers(const Table& manifest, const std::optional<TierThresholds>& fixed_thresholds,
                            bool keep_not_normal) {
  if (fixed_thresholds) check_tier_thresholds(*fixed_thresholds);
  Strings labels = get_source_labels(manifest);
  const OptionalNumbers areas = manifest.parse_numeric_column(columns::area);
  const Strings sexes = manifest.get_column_or_blank(columns::sex);

  TierAssignment tiers;
  RowIndices included_rows;
  std::vector<PositiveSample> positives;
  ValidationErrors errors;
  for (size_t row = 0; row < manifest.size(); ++row) {
    const std::string& label = labels[row];
    const double area = areas[row].value_or(0);
    if (!is_positive_label(label) && !contains({normal_label, negative_label, not_normal_label}, label)) {
      errors.add("{}: the label is '{}', expected normal, opacity, not_normal or negative",
                 manifest.format_location(row), label);
    } else if (is_positive_label(label) != (area > 0)) {
      errors.add("{}: the label is '{}', but the area is {}", manifest.format_location(row), label,
                 areas[row] ? format_number(area) : "missing");
    } else if (is_positive_label(label)) {
      const bool is_sex_known = sexes[row] == "M" || sexes[row] == "F";
      positives.push_back({.area = area, .is_male = is_sex_known ? std::optional(sexes[row] == "M") : std::nullopt});
      tiers.known_sex_positive_count += is_sex_known ? 1 : 0;
    }
    if (keep_not_normal || label != not_normal_label) included_rows.push_back(row);
  }
  errors.throw_if_any();

  tiers.positive_count = positives.size();
  tiers.excluded_count = manifest.size() - included_rows.size();
  tiers.thresholds = fixed_thresholds ? *fixed_thresholds : fit_tier_thresholds(positives);
  Table relabeled_manifest = manifest;
  relabeled_manifest.set_column(columns::label, assign_tier_labels(labels, areas, tiers.thresholds));
  if (!fixed_thresholds) require_same_tiers(manifest, relabeled_manifest.get_column(columns::label));
  std::ranges::replace_if(labels, is_positive_label, opacity_label);
  if (keep_not_normal) relabeled_manifest.set_column(rsna_class_column, std::move(labels));
  tiers.manifest = relabeled_manifest.select_rows(included_rows);
  return tiers;
}

}  // namespace cxrsev
