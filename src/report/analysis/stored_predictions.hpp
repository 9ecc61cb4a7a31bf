// Declares the helpers that the classification and regression analyses share.
#pragma once

#include "cxrsev/report/collect/results_directory.hpp"

namespace cxrsev {

// Returns the splits of `predictions`, without "train" unless that is the only one. Returns {"all"} if there are none.
Strings list_reported_splits(const Table& predictions);

// Logs `reason`, the error that prevented evaluating `stored`, and returns a warning for the report. An invalid table
// is excluded in this way so that the other tables are still reported.
std::string warn_table_excluded(const StoredPredictions& stored, const std::string& reason);

// Returns the run whose name is `run_name`, or null if `runs` has none.
const StoredRun* find_stored_run(const std::vector<StoredRun>& runs, const std::string& run_name);

}  // namespace cxrsev
