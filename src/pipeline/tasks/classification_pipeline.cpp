// Implements evaluate and predict for the tasks that predict classes.
#include "cxrsev/engine/tasks/task.hpp"
#include "cxrsev/formats/tables/csv.hpp"
#include "cxrsev/pipeline/inference.hpp"
#include "pipeline/evaluation/classification_evaluation.hpp"
#include "pipeline_registry.hpp"

namespace cxrsev {
namespace {

PredictResult predict_classes(const ModelArtifact& model, const PredictOptions& options, const Runtime& runtime) {
  const InferenceResult inference =
      run_inference_on_paths(model, options.image_paths, options.auxiliary_inputs, options.skip_unreadable, runtime);
  const Table& predictions = inference.predictions.front();
  write_csv(options.output_path, predictions);
  return summarize_decisions(predictions.size(), count_values(predictions.get_column(columns::decision)),
                             inference.skipped_rows.size());
}

}  // namespace

PredictResult summarize_decisions(size_t image_count, const ValueCounts& decision_counts, size_t skipped_count) {
  return {.json = {{"images", image_count}, {"counts", decision_counts}, {"skipped", skipped_count}},
          .summary = {{"", build_image_count_table(columns::decision, decision_counts)}},
          .skipped_count = skipped_count};
}

TaskPipeline create_classification_pipeline() {
  return {.prediction_type = prediction_types::classes,
          .evaluate = evaluate_classification,
          .empty_tables = build_classification_tables({}),
          .metrics_json_key = "confusion",
          .predict = predict_classes};
}

}  // namespace cxrsev
