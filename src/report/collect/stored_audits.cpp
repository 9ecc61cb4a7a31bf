#include "stored_audits.hpp"

#include <fmt/format.h>

#include "cxrsev/formats/tables/manifest.hpp"
#include "cxrsev/formats/tables/provenance.hpp"

namespace cxrsev {
namespace {

// Returns the image format of each manifest row, or an empty string if `formats` lacks its id. The row orders may
// differ.
Strings look_up_image_formats(const Table& formats, const Table& manifest) {
  const auto row_by_id = build_row_index(formats.get_column(columns::id));
  const Strings& format_names = formats.get_column("format");
  Strings manifest_formats;
  for (const std::string& id : manifest.get_column(columns::id))
    manifest_formats.push_back(row_by_id.contains(id) ? format_names[row_by_id.at(id)] : "");
  return manifest_formats;
}

// Returns whether both images of every pair in `duplicates` are still in the recorded splits. If so, the pairs are
// valid even though the audit has no manifest hash.
bool matches_manifest_splits(const Table& duplicates, const Table& manifest) {
  const auto row_by_id = build_row_index(manifest.get_column(columns::id));
  const Strings splits = manifest.get_column_or_blank(columns::split);
  for (const auto& [id_column, split_column] : {std::pair{"id", "split"}, {"other_id", "other_split"}}) {
    for (size_t row = 0; row < duplicates.size(); ++row) {
      const auto entry = row_by_id.find(duplicates.get_column(id_column)[row]);
      if (entry == row_by_id.end() || splits[entry->second] != duplicates.get_column(split_column)[row]) return false;
    }
  }
  return true;
}

}  // namespace

void apply_stored_audits(const std::vector<StoredAudit>& audits, ResultsDirectory& results) {
  if (audits.empty()) return;
  for (Table& manifest : results.manifests) {
    const bool is_cohort = &manifest == &results.manifests.front();
    const std::string hash = hash_manifest(manifest);
    Strings outdated_names;
    for (const StoredAudit& audit : audits) {
      const bool has_same_ids = audit.formats.get_column(columns::id) == manifest.get_column(columns::id);
      const bool is_unverified = audit.manifest_hash.empty() && has_same_ids;
      if (audit.manifest_hash != hash && !is_unverified) {
        outdated_names.push_back(audit.name);
        continue;
      }
      manifest.set_column("format", look_up_image_formats(audit.formats, manifest));
      const bool has_valid_pairs = audit.duplicates.size() > 0 && matches_manifest_splits(audit.duplicates, manifest);
      if (is_cohort && (!is_unverified || has_valid_pairs)) results.duplicates = audit.duplicates;
      if (is_cohort && is_unverified) {
        results.warnings.push_back(fmt::format(
            "{} records no manifest hash, so it may miss duplicates across the current splits; run cxrsev audit again.",
            audit.name));
      }
    }
    if (is_cohort && outdated_names.size() == audits.size()) {
      results.warnings.push_back(fmt::format("{} is ignored, because it does not match the current contents of {}.",
                                             join(outdated_names), fs::path(manifest.file()).filename().string()));
    }
  }
}

}  // namespace cxrsev
