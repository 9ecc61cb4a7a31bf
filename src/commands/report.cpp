#include "cxrsev/commands/report.hpp"

#include <algorithm>

#include "cxrsev/core/error.hpp"
#include "cxrsev/core/io/output_guard.hpp"
#include "cxrsev/core/json.hpp"
#include "cxrsev/pipeline/outputs.hpp"
#include "cxrsev/report/render/formats.hpp"
#include "cxrsev/report/report.hpp"

namespace cxrsev {
namespace {

fs::path get_report_directory(const ReportOptions& options) {
  return options.output_directory.empty() ? options.results_directory / "report" : options.output_directory;
}

void write_report_files(const fs::path& output_directory, const ReportContents& report) {
  const auto files = render_document_files(report.document);
  const fs::path record_file = output_directory / "report.json";
  Strings file_names;
  Paths output_files{record_file};
  for (const auto& [name, contents] : files) output_files.push_back(output_directory / file_names.emplace_back(name));
  OutputGuard::reserve_files(output_files);
  // report.json is written first, so that the files of an interrupted report are still recognized as its outputs.
  write_json(
      record_file,
      {{"cautions", report.warnings}, {"numbers", report.document.collect_numeric_values()}, {"files", file_names}});
  for (const auto& [name, contents] : files) write_file(output_directory / name, contents);
}

}  // namespace

std::vector<OutputSpec> list_report_outputs(const ReportOptions& options) {
  // This check comes first, because locking the default output directory would create the results directory.
  if (!fs::is_directory(options.results_directory))
    throw InputError("{} is not a directory", options.results_directory.string());
  return {describe_report_output(get_report_directory(options))};
}

ReportResult run_report(const ReportOptions& options) {
  if (options.expected_metrics_file.empty() && !options.protocols.empty())
    throw InputError("--protocol requires --check");
  if (options.content.include_images && options.content.exclude_images)
    throw InputError("--images is incompatible with --no-images");
  const fs::path output_directory = get_report_directory(options);
  ReportResult result{.html_file = output_directory / "index.html"};
  if (!options.expected_metrics_file.empty())
    result.checked_metrics = read_expected_metrics(options.expected_metrics_file, options.protocols);
  const ResultsDirectory results = read_results_directory(options.results_directory, options.manifest_file);
  if (results.table_hashes.empty())
    throw EmptyResultsError("{} contains no manifest, run or labeled predictions to report on",
                            options.results_directory.string());
  const std::string& positive_class = options.content.positive_class;
  const auto accepts_positive_class = [&](const StoredPredictions& predictions) {
    return predictions.accepts_positive_class(positive_class);
  };
  if (!positive_class.empty() && std::ranges::none_of(results.classification_predictions, accepts_positive_class))
    throw InputError("--positive {}: no two-class predictions table in {} has that label", positive_class,
                     options.results_directory.string());

  const ReportContents report = build_report_contents(results, options.content);
  write_report_files(output_directory, report);
  for (const ReportSection& section : report.document.sections()) {
    result.table_count += section.tables.size();
    result.figure_count += section.figures.size();
  }
  result.warnings = report.warnings;
  compare_expected_metrics(result.checked_metrics, report.document.collect_numeric_values());
  return result;
}

}  // namespace cxrsev
