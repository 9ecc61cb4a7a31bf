// Reads expected metric values and compares them with a report, for `report --check`.
#pragma once

#include <map>

#include "cxrsev/core/io/files.hpp"
#include "cxrsev/core/text.hpp"

namespace cxrsev {

struct ExpectedMetric {
  std::string name;  // TABLE/ROW/COLUMN, a key of ReportDocument::collect_numeric_values()
  double expected_value = 0;
  double tolerance = 0;
  std::string protocol;

  // compare_expected_metrics() sets these two fields.
  std::optional<double> actual_value;  // nullopt if the metric is missing from the report or undefined
  bool is_within_tolerance = false;
};

// Returns the metrics that are tagged with any of `protocols`, or all metrics if `protocols` is empty. The result is
// never empty. Throws InputError if the file is invalid or a protocol is unknown.
std::vector<ExpectedMetric> read_expected_metrics(const fs::path& path, const Strings& protocols);

// Looks up each metric in `actual_values` by name, and records the value and whether it is within the tolerance.
void compare_expected_metrics(std::vector<ExpectedMetric>& metrics, const std::map<std::string, double>& actual_values);

}  // namespace cxrsev
