#include "report_data.hpp"

#include <algorithm>

#include "regression_results.hpp"
#include "warnings.hpp"

namespace cxrsev {

ReportData analyze_results(const ResultsDirectory& results, const ReportContentOptions& options) {
  ReportData data{.results = results, .options = options, .warnings = results.warnings};
  if (!results.manifests.empty()) {
    data.audit = audit_manifest(results.manifests.front(), options.bootstrap);
    data.audit->duplicates = results.duplicates;
  }
  data.classification_models = evaluate_stored_predictions(results, options, data.warnings);
  data.regression_models = evaluate_stored_regression_predictions(results, options.bootstrap, data.warnings);
  std::ranges::copy(collect_report_warnings(data), std::back_inserter(data.warnings));
  return data;
}

}  // namespace cxrsev
