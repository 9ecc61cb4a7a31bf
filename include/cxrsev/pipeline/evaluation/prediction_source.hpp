// Defines the input of the commands that evaluate predictions: a model, or a predictions table from any framework.
#pragma once

#include "cxrsev/pipeline/model_artifact.hpp"

namespace cxrsev {

class PredictionSource {
 public:
  // Opens a directory as a run or an ensemble. A file is read by read_table().
  explicit PredictionSource(fs::path path);

  const fs::path& path() const { return path_; }
  // Returns null for a table.
  const ModelArtifact* get_model() const { return model_ ? &*model_ : nullptr; }

  // Returns the table, or the model's stored validation predictions. The file is read once.
  const Table& read_table() const;

  // For a table that records no model id, uses the id of find_source_model().
  ModelReference get_reference() const;

  // Returns the model itself or, for a table inside a run, an ensemble or an evaluation, the model that produced it.
  // Throws an InputError if that directory now holds a different model.
  std::optional<ModelArtifact> find_source_model() const;

 private:
  fs::path path_;
  std::optional<ModelArtifact> model_;
  mutable std::optional<Table> table_;
};

// Returns true for the header of a table of per-image Dice coefficients.
bool has_dice_columns(const Strings& column_names);
bool has_regression_or_dice_columns(const Strings& column_names);

// Returns the run or ensemble directory that `predictions_file` came from, or an empty path. It may no longer exist.
fs::path find_source_model_directory(const fs::path& predictions_file);

// Throws if `result` records a model id, and `model_directory` now holds another model.
void check_source_model_id(const Table& result, const fs::path& model_directory);

}  // namespace cxrsev
