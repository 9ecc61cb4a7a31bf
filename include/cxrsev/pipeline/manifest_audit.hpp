// Checks a manifest for patient overlap between splits and for attributes that predict the label. It reads no images.
#pragma once

#include "cxrsev/formats/tables/manifest.hpp"
#include "cxrsev/stats/shortcuts.hpp"

namespace cxrsev {

struct ManifestAudit {
  size_t image_count = 0;
  std::optional<size_t> patient_count;  // nullopt if no row has a patient id
  size_t cross_split_patient_count = 0;
  // The fraction of the split's images whose patient is also in the training split, or NaN if that is unknown.
  double val_patient_overlap_fraction = 0;
  double test_patient_overlap_fraction = 0;
  std::map<std::string, ValueCounts> label_counts_by_split;  // the only key is "all" if the manifest has no splits
  std::optional<Table> duplicates;  // one row per duplicate pair; set by the caller if it has read the images
  std::vector<TaskShortcuts> shortcuts;
};

// Computes every field except `duplicates`.
ManifestAudit audit_manifest(const Table& manifest, const BootstrapOptions& bootstrap);

// Returns one sentence for each problem that the audit found.
Strings format_audit_findings(const ManifestAudit& audit);

}  // namespace cxrsev
