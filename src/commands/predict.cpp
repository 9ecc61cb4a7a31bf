#include "cxrsev/commands/predict.hpp"

#include "cxrsev/commands/explain.hpp"
#include "cxrsev/pipeline/outputs.hpp"

namespace cxrsev {
namespace {

fs::path get_predicted_maps_directory(const PredictOptions& options) {
  return fs::path(options.output_path).replace_extension() += "-maps";
}

PredictResult predict_with_overlays(const PredictOptions& options, const Runtime& runtime) {
  const fs::path maps_directory = get_predicted_maps_directory(options);
  const ExplainResult explanation = run_explain({.model_directory = options.model_directory,
                                                 .image_paths = options.image_paths,
                                                 .split = "all",
                                                 .method = "opacity",
                                                 .auxiliary_inputs = options.auxiliary_inputs,
                                                 .skip_unreadable = options.skip_unreadable,
                                                 .output_directory = maps_directory,
                                                 .predictions_file = options.output_path},
                                                runtime);
  PredictResult result =
      summarize_decisions(explanation.image_count, explanation.decision_counts, explanation.skipped_count);
  result.overlay_directory = maps_directory / "overlays";
  result.json["overlays"] = result.overlay_directory.string();
  return result;
}

}  // namespace

std::vector<OutputSpec> list_predict_outputs(const PredictOptions& options) {
  const ModelArtifact model = open_model(options.model_directory);
  if (get_task_pipeline(model).writes_images) return {describe_training_images_output(options.output_path)};
  std::vector outputs{describe_table_output(options.output_path, TableKind::predictions)};
  // Declaring the overlays of earlier predictions makes the OutputGuard remove them as stale.
  const fs::path maps_directory = get_predicted_maps_directory(options);
  if (options.write_overlays || has_predict_overlays(maps_directory, options.output_path))
    outputs.push_back(describe_explanation_output(maps_directory));
  return outputs;
}

PredictResult run_predict(const PredictOptions& options, const Runtime& runtime) {
  if (options.write_overlays) return predict_with_overlays(options, runtime);
  const ModelArtifact model = open_model(options.model_directory);
  return get_task_pipeline(model).predict(model, options, runtime);
}

}  // namespace cxrsev
