// Implements evaluate and predict for the tasks that predict regression targets.
#include <algorithm>
#include <cmath>

#include "cxrsev/core/log.hpp"
#include "cxrsev/engine/tasks/task.hpp"
#include "cxrsev/formats/tables/csv.hpp"
#include "cxrsev/pipeline/evaluation/regression_evaluation.hpp"
#include "cxrsev/pipeline/inference.hpp"
#include "cxrsev/stats/distribution.hpp"
#include "pipeline_registry.hpp"

namespace cxrsev {
namespace {

EvaluateResult evaluate_regression_source(const PredictionSource& source, const EvaluateOptions& options,
                                          const Runtime& runtime) {
  const HeldOutOptions& held_out = options.evaluation_data.held_out;
  return evaluate_numeric_predictions(source, options, [&](const ModelArtifact& model) {
    if (selects_stored_validation(held_out)) return load_stored_validation(model);
    const auto select_labeled_rows = [&](const Table& rows) {
      return select_rows_with_targets(rows, get_target_names(model.card));
    };
    return predict_held_out(model, held_out, select_labeled_rows, runtime);
  });
}

// Adds TARGET_low and TARGET_high, a 90% prediction interval calibrated on the model's validation split.
void add_prediction_intervals(Table& predictions, const ModelArtifact& model) {
  const Table validation_predictions = model.read_validation_predictions();
  for (const RegressionTarget& target : model.card.targets) {
    const RegressionEstimates estimates = read_regression_estimates(predictions, target.name);
    const double multiplier = calibrate_interval_multiplier(validation_predictions, target.name, 0.9);
    if (std::isinf(multiplier)) {
      log_warning("{} has no interval: calibrating a 90% interval requires at least 9 validation images", target.name);
      continue;
    }
    for (const int sign : {-1, 1}) {
      std::vector<double> bounds;
      for (size_t row = 0; row < predictions.size(); ++row)
        bounds.push_back(std::clamp(estimates.values[row] + sign * multiplier * estimates.get_standard_deviation(row),
                                    target.min_value, target.max_value));
      predictions.set_column(target.name + (sign < 0 ? "_low" : "_high"), format_output_cells(bounds));
    }
  }
}

PredictResult predict_regression_targets(const ModelArtifact& model, const PredictOptions& options,
                                         const Runtime& runtime) {
  InferenceResult inference =
      run_inference_on_paths(model, options.image_paths, options.auxiliary_inputs, options.skip_unreadable, runtime);
  Table& predictions = inference.predictions.front();
  add_prediction_intervals(predictions, model);
  write_csv(options.output_path, predictions);

  const size_t skipped_count = inference.skipped_rows.size();
  PredictResult result{.json = {{"images", predictions.size()}, {"skipped", skipped_count}},
                       .summary = {{fmt::format("{} images\n", predictions.size())}},
                       .skipped_count = skipped_count};
  for (const std::string& target : list_regression_targets(predictions.column_names())) {
    const double mean_estimate = mean(read_regression_estimates(predictions, target).values);
    result.json["means"][target] = mean_estimate;
    result.summary.push_back({fmt::format("The mean {} is {:.3f}\n", target, mean_estimate)});
  }
  return result;
}

}  // namespace

TaskPipeline create_regression_pipeline() {
  return {.prediction_type = prediction_types::regression,
          .matches_columns = [](const Strings& column_names) { return !list_regression_targets(column_names).empty(); },
          .evaluate = evaluate_regression_source,
          .empty_tables = build_regression_tables({}),
          .metrics_json_key = "targets",
          .predict = predict_regression_targets};
}

}  // namespace cxrsev
