// Finds the reasons why a report's metrics may be biased, unreliable or incomplete.
#pragma once

#include "report_data.hpp"

namespace cxrsev {

// Returns one sentence for each problem with the inputs, the cohort, the classifiers and the runs, in that order.
Strings collect_report_warnings(const ReportData& data);

}  // namespace cxrsev
