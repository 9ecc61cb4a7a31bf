#include "cxrsev/pipeline/evaluation/prediction_source.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "cxrsev/core/json.hpp"
#include "cxrsev/formats/tables/manifest.hpp"
#include "cxrsev/formats/tables/regression_predictions.hpp"

namespace cxrsev {

PredictionSource::PredictionSource(fs::path path) : path_(std::move(path)) {
  if (fs::is_directory(path_)) model_ = open_model(path_);
}

const Table& PredictionSource::read_table() const {
  if (!table_) table_ = model_ ? model_->read_validation_predictions() : read_image_table(path_);
  return *table_;
}

ModelReference PredictionSource::get_reference() const {
  if (model_) return model_->get_reference();
  if (std::string id = get_model_id(read_table()); !id.empty()) return {path_.string(), std::move(id)};
  const std::optional<ModelArtifact> source_model = find_source_model();
  return {path_.string(), source_model ? source_model->id : ""};
}

std::optional<ModelArtifact> PredictionSource::find_source_model() const {
  if (model_) return model_;
  const fs::path directory = find_source_model_directory(path_);
  if (directory.empty() || !is_model_directory(directory)) return std::nullopt;
  check_source_model_id(read_table(), directory);
  return open_model(directory);
}

bool has_dice_columns(const Strings& column_names) {
  const auto has_column = [&](const char* name) {
    return std::ranges::count(column_names, name, normalize_column_name) > 0;
  };
  return has_column("dice") && !has_column(columns::label) && !has_column(columns::path);
}

bool has_regression_or_dice_columns(const Strings& column_names) {
  return !list_regression_targets(column_names).empty() || has_dice_columns(column_names);
}

fs::path find_source_model_directory(const fs::path& predictions_file) {
  fs::path directory = resolve_parent_directory(predictions_file);
  if (predictions_file.filename() != "predictions.csv") return {};
  if (is_model_directory(directory)) return directory;
  const Json metrics = file_exists(directory / "metrics.json") ? read_json(directory / "metrics.json") : Json();
  return metrics.contains("run") ? resolve_path(directory / format_json_unquoted(metrics["run"])) : fs::path();
}

void check_source_model_id(const Table& result, const fs::path& model_directory) {
  const std::string recorded_id = get_model_id(result);
  if (recorded_id.empty() || model_directory.empty() || !is_model_directory(model_directory)) return;
  const ModelArtifact model = open_model(model_directory);
  if (model.id.empty()) return;
  check_same_model({result.file(), recorded_id}, model.get_reference(),
                   "the model or the table was replaced; rerun the command that wrote the table, or remove the table");
}

}  // namespace cxrsev
