// Converts estimates (metrics with confidence intervals) to text, JSON and tables.
#pragma once

#include "cxrsev/core/json.hpp"
#include "cxrsev/formats/tables/table.hpp"
#include "cxrsev/stats/intervals.hpp"

namespace cxrsev {

// Returns text such as "0.9430 (0.8930 to 0.9840)", or "undefined".
std::string format_estimate(const Estimate& estimate);

// Returns {"NAME": {"value", "ci", "method"}} for each estimate.
Json estimates_to_json(const std::vector<Estimate>& estimates);

// Returns an empty table for CSV output. `key_columns`, such as the class or subgroup, precede the estimate's columns.
Table create_estimates_table(Strings key_columns);
void append_estimate_rows(Table& table, const Strings& key_cells, const std::vector<Estimate>& estimates,
                          const std::string& split);

// Returns a table for printing, with values rounded to four decimals.
Table build_estimates_summary_table(const std::vector<Estimate>& estimates);

}  // namespace cxrsev
