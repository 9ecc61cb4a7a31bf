#include "cxrsev/pipeline/evaluation/held_out_predictions.hpp"

#include <algorithm>

#include "cxrsev/cohort/leakage_checker.hpp"
#include "cxrsev/core/error.hpp"
#include "cxrsev/core/log.hpp"
#include "cxrsev/pipeline/inputs/manifest_changes.hpp"
#include "cxrsev/stats/classification_metrics.hpp"

namespace cxrsev {

HeldOutPredictions load_stored_validation(const ModelArtifact& model, bool compare_manifest) {
  std::string changes = compare_manifest ? format_manifest_changes(model) : "";
  if (!changes.empty())
    changes += ". These metrics use the labels from training; --manifest evaluates the current ones";
  return {.split = "val",
          .rows = model.read_validation_predictions(),
          .skipped_count = static_cast<size_t>(
              std::ranges::count(model.runs.front().read_skipped_images().get_column_or_blank(columns::split), "val")),
          .manifest_changes = changes};
}

Table predict_rows(const ModelArtifact& model, const Table& rows, const InferenceOptions& options,
                   const Runtime& runtime) {
  return run_inference({model}, rows, options, runtime).predictions.front();
}

HeldOutPredictions predict_held_out(const ModelArtifact& model, const HeldOutOptions& options,
                                    const std::function<Table(const Table&)>& select_labeled_rows,
                                    const Runtime& runtime, decltype(&predict_rows) predict) {
  const SplitRows split_rows = load_split_rows(model.runs, options);
  const Table rows =
      filter_training_overlap(model.runs, {split_rows.name, select_labeled_rows(split_rows.table)}, options);
  const InferenceOptions inference_options{.skip_unreadable = options.skip_unreadable,
                                           .cache_features = true,
                                           .embeddings_file = get_embeddings_file(model.runs, options)};
  const Table predictions = predict(model, rows, inference_options, runtime);
  std::error_code ignored_error;
  const bool is_training_manifest =
      options.manifest_file.empty() ||
      (file_exists(model.runs.front().config_file()) &&
       fs::equivalent(options.manifest_file, get_manifest_file(model.runs, {}), ignored_error));
  return {split_rows.name, predictions, split_rows.table.size() - rows.size(), rows.size() - predictions.size(),
          options.compare_manifest && is_training_manifest ? format_manifest_changes(model) : ""};
}

void require_validation_rows(const Table& table, std::string_view advice) {
  const Strings splits = table.get_column_or_blank(columns::split);
  if (contains(splits, "val") || list_distinct_labels(splits).empty()) return;
  throw InputError("{} has no validation rows{}", table.file(), advice);
}

void check_options_for_table(const Table& table, const HeldOutOptions& options) {
  if (!options.manifest_file.empty()) throw InputError("--manifest requires a run directory, not a predictions table");
  if (!options.auxiliary_inputs.mask_directory.empty() || !options.auxiliary_inputs.embeddings_file.empty())
    throw InputError("--masks and --embeddings require a run directory, but {} is a predictions table", table.file());
  if (options.exclude_training_overlap && !table.has_column(training_overlap_column))
    log_warning("--leave-out-seen has no effect, since {} has no {} column", table.file(), training_overlap_column);
}

Strings collect_patient_warnings(const Table& rows, const Table& full_table) {
  Strings warnings;
  const std::string split = get_split_name(rows);
  if (const size_t image_count = find_leakage(rows).shared_patient_count; image_count > 0) {
    warnings.push_back(fmt::format(
        "{} images share a patient or an id with training, which may bias the metrics optimistically", image_count));
  } else if (contains({"val", "test"}, split) && has_split(full_table, Split::train)) {
    if (const double fraction = compute_shared_patient_fraction(full_table, split); fraction > 0) {
      warnings.push_back(fmt::format("{:.3g}% of the images share a patient with the train split", 100 * fraction));
    }
  }
  if (has_few_patients(rows.get_column_or_blank(columns::patient))) {
    warnings.emplace_back(
        "the images belong to only a few patients, so the confidence intervals are unreliable; leave the patient cell "
        "blank if the patient is unknown");
  }
  return warnings;
}

}  // namespace cxrsev
