#include "cxrsev/commands/stratify.hpp"

#include <nlohmann/json.hpp>

#include "cxrsev/cohort/rsna.hpp"
#include "cxrsev/core/error.hpp"
#include "cxrsev/core/log.hpp"
#include "cxrsev/pipeline/outputs.hpp"

namespace cxrsev {
namespace {

// Removes the kept `not_normal` rows whose image annotate-extent did not find. Throws unless `skip_missing` is set.
void remove_missing_not_normal_rows(TierAssignment& tiers, bool skip_missing) {
  const Table& manifest = tiers.manifest;
  if (!manifest.has_column(columns::path)) return;
  RowIndices kept_rows;
  for (size_t row = 0; row < manifest.size(); ++row) {
    if (!manifest.get_column(columns::path)[row].empty() ||
        manifest.get_column(rsna_class_column)[row] != not_normal_label)
      kept_rows.push_back(row);
  }
  const size_t missing_count = manifest.size() - kept_rows.size();
  if (missing_count > 0 && !skip_missing) {
    throw InputError("--keep-not-normal: {} not_normal images of {} have no file; pass --skip-missing to exclude them",
                     missing_count, manifest.file());
  }
  tiers.excluded_count += missing_count;
  tiers.manifest = manifest.select_rows(kept_rows);
}

}  // namespace

std::vector<OutputSpec> list_stratify_outputs(const StratifyOptions& options) {
  return {describe_table_output(options.output_file, TableKind::manifest),
          describe_json_output(options.get_record_file(), "a record of tiers", "thresholds_source")};
}

StratifyResult run_stratify(const StratifyOptions& options) {
  TierAssignment tiers =
      assign_tiers(read_manifest(options.manifest_file), options.thresholds, options.keep_not_normal);
  if (options.keep_not_normal) remove_missing_not_normal_rows(tiers, options.skip_missing);
  if (!options.thresholds && tiers.known_sex_positive_count == 0) {
    log_warning(
        "no positive image has a known sex, so the thresholds balance only the tier sizes; annotate-extent reads sex "
        "from --images or --metadata");
  }
  if (options.keep_not_normal && !contains(tiers.manifest.get_column(rsna_class_column), not_normal_label)) {
    log_warning(
        "--keep-not-normal: the manifest has no not_normal image; annotate-extent lists such images only if it finds "
        "the --class-info file");
  }
  ValueCounts counts = count_values(tiers.manifest.get_column(columns::label));
  for (const std::string& tier : tier_labels) {
    if (counts[tier] == 0)
      log_warning("no image is in {}; --thresholds expects two box areas, such as 60455,139133", tier);
  }
  StratifyResult result{.thresholds = tiers.thresholds,
                        .thresholds_source = options.thresholds ? "given" : "fitted",
                        .positive_count = tiers.positive_count,
                        .known_sex_positive_count = tiers.known_sex_positive_count,
                        .label_counts = counts,
                        .excluded_count = tiers.excluded_count};
  save_manifest(options.output_file, tiers.manifest);
  write_json(options.get_record_file(), stratify_result_to_json(result));
  return result;
}

Json stratify_result_to_json(const StratifyResult& result) {
  return {{"thresholds", result.thresholds},
          {"thresholds_source", result.thresholds_source},
          {"sex_known", result.known_sex_positive_count > 0},
          {"positives", result.positive_count},
          {"positives_of_known_sex", result.known_sex_positive_count},
          {"counts", result.label_counts},
          {"not_normal_left_out", result.excluded_count}};
}

}  // namespace cxrsev
