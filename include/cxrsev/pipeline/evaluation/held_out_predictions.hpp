// Obtains a model's predictions for the images of an evaluation, for any task.
#pragma once

#include <functional>

#include "cxrsev/pipeline/inference.hpp"
#include "cxrsev/pipeline/inputs/held_out.hpp"
#include "cxrsev/pipeline/model_artifact.hpp"
#include "cxrsev/pipeline/runtime.hpp"

namespace cxrsev {

struct HeldOutPredictions {
  std::string split;
  Table rows;
  size_t excluded_count = 0;
  size_t skipped_count = 0;
  std::string manifest_changes;  // as format_manifest_changes() returns them
};

// Returns the predictions table of run_inference() for one model.
Table predict_rows(const ModelArtifact& model, const Table& rows, const InferenceOptions& options,
                   const Runtime& runtime);

// Loads the split that `options` selects, filters it with `select_labeled_rows` and filter_training_overlap(), and
// passes the remaining rows to `predict`.
HeldOutPredictions predict_held_out(const ModelArtifact& model, const HeldOutOptions& options,
                                    const std::function<Table(const Table&)>& select_labeled_rows,
                                    const Runtime& runtime, decltype(&predict_rows) predict = predict_rows);
HeldOutPredictions load_stored_validation(const ModelArtifact& model, bool compare_manifest = true);

// Throws an InputError that ends with `advice` if `table` has splits but no val rows to fit or calibrate on.
void require_validation_rows(const Table& table, std::string_view advice);

// Rejects, or warns about, the options that cannot apply to a predictions table.
void check_options_for_table(const Table& table, const HeldOutOptions& options);

// Returns warnings about patient overlap and about too few patients in `rows`, which are one split of `full_table`.
Strings collect_patient_warnings(const Table& rows, const Table& full_table);

}  // namespace cxrsev
