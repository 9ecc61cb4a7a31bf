#include "unmatched_results.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "cxrsev/formats/tables/manifest.hpp"
#include "cxrsev/formats/tables/provenance.hpp"

namespace cxrsev {

void warn_unmatched_results(const Strings& model_ids, ResultsDirectory& results) {
  Strings manifest_hashes;
  std::ranges::transform(results.manifests, std::back_inserter(manifest_hashes), hash_manifest);
  const Strings cohort_ids = results.manifests.empty() ? Strings() : results.manifests.front().get_column(columns::id);
  const auto cohort_row_by_id = build_row_index(cohort_ids);

  const bool has_all_model_ids = !model_ids.empty() && !contains(model_ids, "");
  Strings unknown_model_tables;
  Strings unknown_manifest_tables;
  const auto check_table = [&](const std::string& name, const Table& table) {
    const auto is_known = [&](const std::string& id) { return contains(model_ids, id); };
    if (has_all_model_ids && !std::ranges::all_of(list_model_ids(table), is_known))
      unknown_model_tables.push_back(name);
    const std::string hash = get_manifest_hash(table);
    const auto is_in_cohort = [&](const std::string& id) { return cohort_row_by_id.contains(id); };
    if (!hash.empty() && !contains(manifest_hashes, hash) &&
        std::ranges::all_of(table.get_column(columns::id), is_in_cohort))
      unknown_manifest_tables.push_back(name);
  };
  for (const auto* tables : {&results.classification_predictions, &results.regression_predictions}) {
    for (const StoredPredictions& stored : *tables) check_table(stored.name, stored.table);
  }
  for (const auto& [name, table] : results.branch_probabilities) check_table(name, table);
  for (const StoredSaliencyMaps& maps : results.saliency_maps) check_table(maps.name, maps.table);

  for (const auto& [names, message] :
       {std::pair{unknown_model_tables,
                  "Produced by a model that matches no run in this directory and may have been replaced"},
        {unknown_manifest_tables, "Produced from a manifest that is not in this directory or has since changed"}}) {
    if (!names.empty()) results.warnings.push_back(fmt::format("{}: {}.", message, join(names)));
  }
}

}  // namespace cxrsev
