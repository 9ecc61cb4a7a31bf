// Builds and reads the predictions tables of regression (estimates and variances) and segmentation (Dice coefficients).
#pragma once

#include "cxrsev/formats/tables/table.hpp"

namespace cxrsev {

struct RegressionEstimates {
  std::string target;
  std::vector<double> values;
  // These hold the variance of each row. Both are empty unless the model has an evidential head.
  std::vector<double> aleatoric;
  std::vector<double> epistemic;

  // Returns sqrt(aleatoric + epistemic), or 1 if there are no variances, which gives all intervals the same width.
  double get_standard_deviation(size_t row) const;
};

// Returns the columns `id`; for each target T: T, T_readerN, T_pred and, if available, T_aleatoric and T_epistemic; and
// the passthrough columns.
Table build_regression_predictions_table(const Table& images, const std::vector<RegressionEstimates>& estimates);

// Returns each T for which the columns T and T_pred exist, or an empty list for a classifier's columns.
Strings list_regression_targets(const Strings& column_names);

RegressionEstimates read_regression_estimates(const Table& predictions, const std::string& target);

// Returns the consecutive column names T_reader1, T_reader2, ... that exist in `table`, where T is `target`.
Strings list_reader_columns(const Table& table, const std::string& target);

// Throws an InputError if a cell is missing.
std::vector<double> read_required_numbers(const Table& table, const std::string& column);

// Returns the rows that have a value for every target. Throws an InputError if there are none.
Table select_rows_with_targets(const Table& table, const Strings& targets);

// Returns the columns `id` and `dice`, and the passthrough columns.
Table build_dice_table(const Table& images, const std::vector<double>& dice_coefficients);

}  // namespace cxrsev
