// Matches the audits in a results directory to its manifests.
#pragma once

#include "cxrsev/report/collect/results_directory.hpp"

namespace cxrsev {

struct StoredAudit {
  std::string name;
  std::string manifest_hash;  // empty if release 0.1.0 wrote the audit
  Table duplicates;
  Table formats;
};

// Adds the `format` column to each manifest that has an audit, and sets `results.duplicates` for the first manifest.
// An audit of an earlier version of that manifest only adds a warning.
void apply_stored_audits(const std::vector<StoredAudit>& audits, ResultsDirectory& results);

}  // namespace cxrsev
