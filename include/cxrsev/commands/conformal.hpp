// Declares the conformal command, which computes a prediction set for each image, calibrated on validation predictions.
#pragma once

#include "cxrsev/commands/common.hpp"
#include "cxrsev/formats/tables/table.hpp"

namespace cxrsev {

struct ConformalOptions {
  fs::path predictions_file;
  fs::path calibration_path;  // a run or a table; if empty, the validation rows of `predictions_file`
  double coverage = 0.9;
  bool per_class = true;
  std::string class_order;  // see EvaluationDataOptions::class_order
  BootstrapOptions bootstrap;
  fs::path output_file;
};

struct ConformalResult {
  Strings classes;
  size_t calibration_image_count = 0;
  Table predictions;  // with a `set` column; the decision is `uncertain` unless the set has exactly one class
  // These fields describe the labeled rows that were used for neither training nor calibration.
  size_t evaluated_image_count = 0;
  std::string split;
  std::vector<Estimate> metrics;
};

std::vector<OutputSpec> list_conformal_outputs(const ConformalOptions& options);
ConformalResult run_conformal(const ConformalOptions& options);

}  // namespace cxrsev
