// Finds the results whose model id or manifest hash matches no run or manifest in the results directory.
#pragma once

#include "cxrsev/report/collect/results_directory.hpp"

namespace cxrsev {

// Adds up to two warnings to `results`. The first lists the tables whose model id is not in `model_ids`; it is skipped
// if `model_ids` is empty or contains an empty id. The second lists the tables whose images are all in the cohort, but
// whose manifest hash matches no manifest in `results`.
void warn_unmatched_results(const Strings& model_ids, ResultsDirectory& results);

}  // namespace cxrsev
