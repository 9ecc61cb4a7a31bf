// Declares the stratify command, which assigns each positive image a severity tier by its box area.
#pragma once

#include "cxrsev/cohort/tiers.hpp"
#include "cxrsev/commands/common.hpp"
#include "cxrsev/core/json.hpp"
#include "cxrsev/formats/tables/manifest.hpp"

namespace cxrsev {

struct StratifyOptions {
  fs::path manifest_file;
  std::optional<TierThresholds> thresholds;  // fitted if unset
  fs::path output_file;
  bool keep_not_normal = false;
  bool skip_missing = false;  // exclude the kept `not_normal` rows that have a blank path

  fs::path get_record_file() const { return fs::path(output_file).replace_extension(".tiers.json"); }
};

struct StratifyResult {
  TierThresholds thresholds{};
  std::string thresholds_source;  // "given" or "fitted"
  size_t positive_count = 0;
  size_t known_sex_positive_count = 0;
  ValueCounts label_counts;
  size_t excluded_count = 0;  // the number of excluded `not_normal` rows
};

std::vector<OutputSpec> list_stratify_outputs(const StratifyOptions& options);
// Writes the manifest, and the result as JSON to `options.get_record_file()`.
StratifyResult run_stratify(const StratifyOptions& options);
Json stratify_result_to_json(const StratifyResult& result);

}  // namespace cxrsev
