// Declares the report command, which renders the tables of a results directory as an HTML page, and each table and
// figure as a file.
#pragma once

#include "cxrsev/commands/common.hpp"
#include "cxrsev/core/error.hpp"
#include "cxrsev/report/analysis/expected_metrics.hpp"
#include "cxrsev/report/options.hpp"

namespace cxrsev {

struct ReportOptions {
  fs::path results_directory;
  fs::path output_directory;  // defaults to results_directory/report
  fs::path manifest_file;     // optional; the cohort's manifest, if it is not in results_directory
  ReportContentOptions content;
  fs::path expected_metrics_file;  // optional; the argument of --check
  Strings protocols;               // if not empty, only the expected metrics with one of these tags are checked
};

struct ReportResult {
  fs::path html_file;
  size_t table_count = 0;
  size_t figure_count = 0;
  Strings warnings;
  std::vector<ExpectedMetric> checked_metrics;
};

// run_report() throws this if the results directory has no recognized table.
class EmptyResultsError : public InputError {
 public:
  using InputError::InputError;
};

// Throws InputError if `options.results_directory` is not a directory.
std::vector<OutputSpec> list_report_outputs(const ReportOptions& options);
ReportResult run_report(const ReportOptions& options);

}  // namespace cxrsev
