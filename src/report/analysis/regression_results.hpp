// Evaluates the stored regression and segmentation predictions, and groups them into modality ablations.
#pragma once

#include "cxrsev/report/collect/results_directory.hpp"
#include "cxrsev/stats/regression_metrics.hpp"

namespace cxrsev {

// Returns the metrics of each table and reported split, with test splits first. Appends to `warnings` if it excludes a
// table, or if a table's metrics may be biased or unreliable.
std::vector<RegressionMetrics> evaluate_stored_regression_predictions(const ResultsDirectory& results,
                                                                      const BootstrapOptions& bootstrap,
                                                                      Strings& warnings);

// A group of models that differ only in `model.modalities` and were evaluated on the same images.
struct ModalityAblation {
  std::vector<std::pair<std::string, const RegressionMetrics*>> metrics_by_modalities;  // fewest modalities first
};

// Returns the groups with at least two distinct `model.modalities` values. The pointers refer to `models`.
std::vector<ModalityAblation> find_modality_ablations(const ResultsDirectory& results,
                                                      const std::vector<RegressionMetrics>& models);

}  // namespace cxrsev
