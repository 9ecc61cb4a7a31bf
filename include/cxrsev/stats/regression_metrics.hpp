// Evaluates one model's regression or segmentation predictions with confidence intervals.
#pragma once

#include <map>

#include "cxrsev/formats/tables/regression_predictions.hpp"
#include "cxrsev/stats/intervals.hpp"

namespace cxrsev {

// Holds the empirical coverage of the prediction intervals at one nominal `level`.
struct IntervalCoverage {
  double level = 0;
  // Contains `as_given`, the coverage of the Gaussian interval, if the model outputs variances. With calibration
  // predictions, also contains `calibrated`, the coverage of the conformal interval, and its mean `width`.
  std::vector<Estimate> estimates;
};

struct TargetMetrics {
  RegressionEstimates estimates;
  std::vector<double> target_values;
  // Contains `mae`, `rmse`, `pearson`, the reader and training-mean MAEs and, with variances, `ause` and `aurg`.
  std::vector<Estimate> metrics;
  std::vector<IntervalCoverage> coverage;
  // These hold the MAE as cases are removed by descending uncertainty and by descending error. Both need variances.
  std::vector<double> sparsification_curve;
  std::vector<double> oracle_curve;
};

// Holds optional inputs from splits other than the evaluated one.
struct RegressionContext {
  std::optional<Table> calibration_predictions;  // the same model's validation predictions
  std::map<std::string, double> training_means;
};

struct RegressionMetrics {
  std::string name;
  std::string split;
  Table table;
  std::vector<Estimate> metrics;  // mae, rmse and pearson averaged over the targets; dice for segmentation
  std::vector<TargetMetrics> targets;
};

// `rows` is a predictions table with the columns T and T_pred for each target T, or with `dice`.
RegressionMetrics evaluate_regression_predictions(Table rows, const RegressionContext& context,
                                                  const BootstrapOptions& options);

// Returns the factor by which to multiply the predicted standard deviation for a split conformal interval at `level`.
double calibrate_interval_multiplier(const Table& predictions, const std::string& target, double level);

// Returns the MAE of `first` minus that of `second`, by paired bootstrap. Both must have the same ids.
Estimate estimate_mae_difference(const RegressionMetrics& first, const RegressionMetrics& second,
                                 const std::string& target, const BootstrapOptions& options);

}  // namespace cxrsev
