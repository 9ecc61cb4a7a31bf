// Implements evaluate and predict for the tasks that predict lung masks.
#include <fmt/format.h>

#include <algorithm>

#include "cxrsev/cohort/image_files.hpp"
#include "cxrsev/cohort/regions.hpp"
#include "cxrsev/core/parallel.hpp"
#include "cxrsev/engine/tasks/task.hpp"
#include "cxrsev/formats/tables/regression_predictions.hpp"
#include "cxrsev/imaging/lung_mask.hpp"
#include "cxrsev/imaging/writers.hpp"
#include "cxrsev/pipeline/evaluation/regression_evaluation.hpp"
#include "cxrsev/pipeline/image_outputs.hpp"
#include "cxrsev/pipeline/inference.hpp"
#include "pipeline_registry.hpp"

namespace cxrsev {
namespace {

// Returns the post-processed binary mask at the size of the source image.
Pixels compute_predicted_lung_mask(const InferenceResult& inference, size_t row) {
  const ImageMetadata& metadata = inference.image_metadata[row];
  return extract_lung_mask(inference.predictors.front().get_lung_probability_map(row), metadata.rows, metadata.columns);
}

// Two empty masks have a coefficient of 1.
double compute_mask_dice(const Pixels& predicted_mask, const Pixels& target_mask) {
  Pixels intersection(predicted_mask.size());
  std::ranges::transform(predicted_mask, target_mask, intersection.begin(), std::bit_and());
  const double fraction_sum = compute_lung_fraction(predicted_mask) + compute_lung_fraction(target_mask);
  return fraction_sum > 0 ? 2 * compute_lung_fraction(intersection) / fraction_sum : 1;
}

// Returns the Dice coefficient of each predicted mask against the mask in its manifest row.
Table predict_dice_table(const ModelArtifact& model, const Table& rows, const InferenceOptions& options,
                         const Runtime& runtime) {
  require_mask_column(rows);
  const InferenceResult inference = run_inference({model}, rows, options, runtime);
  const Strings& mask_files = inference.rows.get_column(columns::mask);
  std::vector<double> coefficients(inference.rows.size());
  const Strings errors = for_each_image(inference.rows.size(), [&](size_t row) {
    const ImageMetadata& metadata = inference.image_metadata[row];
    require_mask_file(mask_files[row], inference.rows.get_column(columns::path)[row]);
    coefficients[row] = compute_mask_dice(compute_predicted_lung_mask(inference, row),
                                          read_mask(mask_files[row], metadata, metadata.rows, metadata.columns));
  });
  Table predictions = build_dice_table(inference.rows, coefficients);
  set_model_id(predictions, model.id);
  return select_readable_rows(predictions, errors, options.skip_unreadable);
}

// The stored validation predictions are never used, because their Dice coefficients were computed before the masks were
// upsampled and post-processed.
EvaluateResult evaluate_segmentation_source(const PredictionSource& source, const EvaluateOptions& options,
                                            const Runtime& runtime) {
  return evaluate_numeric_predictions(source, options, [&](const ModelArtifact& model) {
    return predict_held_out(model, options.evaluation_data.held_out, std::identity(), runtime, predict_dice_table);
  });
}

// Writes ID.png for each image, and a manifest.csv with the columns `mask`, `lung_share` and `mask_problem`.
PredictResult predict_lung_masks(const ModelArtifact& model, const PredictOptions& options, const Runtime& runtime) {
  const Table input_rows = create_manifest_from_paths(options.image_paths);
  check_output_outside_inputs(options.output_path, options.image_paths);
  const InferenceResult inference = run_inference({model}, input_rows, {options.skip_unreadable}, runtime);

  Table manifest = inference.rows;
  manifest.remove_column(training_overlap_column);
  const fs::path output_directory = resolve_path(options.output_path);
  Paths output_files;
  for (const std::string& id : manifest.get_column(columns::id))
    output_files.push_back(output_directory / (sanitize_file_name(id) + ".png"));
  manifest.set_column(columns::mask, Strings(output_files.begin(), output_files.end()));

  Strings lung_fractions(manifest.size());
  Strings defects(manifest.size());
  Strings file_contents(manifest.size());  // the PNG of a mask takes only a few kilobytes
  parallel_for(manifest.size(), [&](size_t row) {
    const ImageMetadata& metadata = inference.image_metadata[row];
    const Pixels mask = compute_predicted_lung_mask(inference, row);
    lung_fractions[row] = fmt::format("{:.4f}", compute_lung_fraction(mask));
    defects[row] = find_mask_defect(mask, metadata.columns);
    file_contents[row] =
        encode_png(to_stored_orientation(mask, metadata.columns, metadata), metadata.get_stored_rows());
  });
  manifest.set_column("lung_share", lung_fractions);
  manifest.set_column("mask_problem", defects);
  file_contents.push_back(format_manifest(output_files.emplace_back(output_directory / "manifest.csv"), manifest));
  write_images(output_files, [&](size_t i) { return file_contents[i]; });

  const ValueCounts defect_counts = count_values(defects);
  const size_t skipped_count = inference.skipped_rows.size();
  return {.json = {{"images", manifest.size()}, {"problems", defect_counts}, {"skipped", skipped_count}},
          .summary = {{fmt::format("{} masks are listed in {}\n", manifest.size(),
                                   (options.output_path / "manifest.csv").string()),
                       defect_counts.empty() ? Table() : build_image_count_table("implausible masks", defect_counts)}},
          .skipped_count = skipped_count};
}

}  // namespace

TaskPipeline create_segmentation_pipeline() {
  return {.prediction_type = prediction_types::masks,
          .matches_columns = has_dice_columns,
          .evaluate = evaluate_segmentation_source,
          .empty_tables = build_regression_tables({}),
          .metrics_json_key = "targets",
          .predict = predict_lung_masks,
          .writes_images = true};
}

}  // namespace cxrsev
