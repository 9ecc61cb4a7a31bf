// Evaluates numeric predictions: regression estimates, or the per-image Dice coefficients of predicted masks.
#pragma once

#include <functional>

#include "cxrsev/pipeline/evaluation/evaluation.hpp"
#include "cxrsev/pipeline/evaluation/held_out_predictions.hpp"
#include "cxrsev/stats/regression_metrics.hpp"

namespace cxrsev {

// Returns the training means of the targets, with `validation_predictions` as the calibration set.
RegressionContext create_regression_context(const ModelCard& card, const Table& validation_predictions);

// Evaluates one split of a predictions table. If `context` has no calibration set, the table's val rows calibrate the
// intervals of its test rows.
RegressionMetrics evaluate_regression_table(const Table& table, const std::string& split, RegressionContext context,
                                            const BootstrapOptions& options, bool exclude_training_overlap = false);

// Calls `predict_with_model` if `source` is a model. Throws an InputError for options that apply only to classes.
EvaluateResult evaluate_numeric_predictions(
    const PredictionSource& source, const EvaluateOptions& options,
    const std::function<HeldOutPredictions(const ModelArtifact&)>& predict_with_model);

EvaluationTables build_regression_tables(const RegressionMetrics& evaluation);

}  // namespace cxrsev
