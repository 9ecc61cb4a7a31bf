// Declares the collected and analyzed results from which every report section is built.
#pragma once

#include "classification_results.hpp"
#include "cxrsev/pipeline/manifest_audit.hpp"
#include "cxrsev/stats/regression_metrics.hpp"

namespace cxrsev {

struct ReportData {
  const ResultsDirectory& results;
  const ReportContentOptions& options;
  std::optional<ManifestAudit> audit;                 // of the first manifest; nullopt if there is none
  std::vector<EvaluatedModel> classification_models;  // one for each table and split, test splits first
  std::vector<RegressionMetrics> regression_models;   // in the same order; includes segmentation models
  Strings warnings;
};

// Audits the cohort and evaluates all predictions. `results` and `options` must outlive the returned value.
ReportData analyze_results(const ResultsDirectory& results, const ReportContentOptions& options);

}  // namespace cxrsev
