#include "cxrsev/pipeline/evaluation/evaluation_files.hpp"

#include <nlohmann/json.hpp>

#include "cxrsev/formats/tables/csv.hpp"

namespace cxrsev {

void add_provenance(EvaluateResult& result) {
  for (const auto& [key, text] : {std::pair{model_id_column, result.provenance.model_id},
                                  {manifest_hash_column, result.provenance.manifest_hash},
                                  {"manifest_changes", result.provenance.manifest_changes}})
    result.json[key] = text.empty() ? Json() : Json(text);
}

void write_evaluation(const PredictionSource& source, const EvaluateOptions& options, const EvaluateResult& result) {
  Json metrics = result.json;
  const auto format_relative_path = [&](const fs::path& path) {
    return resolve_path(path).lexically_relative(resolve_path(options.output_directory)).string();
  };
  if (const ModelArtifact* model = source.get_model()) {
    if (result.internal_predictions)
      write_csv(options.output_directory / internal_predictions_file_name, *result.internal_predictions);
    write_csv(options.output_directory / "predictions.csv", result.predictions);
    metrics["run"] = format_relative_path(options.source_path);
    if (result.predictions.has_column(manifest_hash_column))
      metrics["manifest"] = format_relative_path(get_manifest_file(model->runs, options.evaluation_data.held_out));
  } else if (file_exists(options.output_directory / "predictions.csv") &&
             file_exists(options.output_directory / metrics_file_name)) {
    // The predictions of an earlier evaluation are kept, and metrics.json is the only record of their origin.
    const Json earlier_metrics = read_json(options.output_directory / metrics_file_name);
    for (const char* key : {"run", "manifest"}) {
      if (earlier_metrics.contains(key)) metrics[key] = earlier_metrics[key];
    }
  }
  // metrics.json is written first, so that the tables of an interrupted evaluation are recognized as its outputs.
  write_json(options.output_directory / metrics_file_name, metrics);
  for (const auto& [name, table] : result.tables) write_csv(options.output_directory / name, table);
}

std::string find_changed_manifest(const fs::path& predictions_file, ManifestCache& manifests) {
  const fs::path metrics_file = predictions_file.parent_path() / metrics_file_name;
  if (predictions_file.filename() != "predictions.csv" || !file_exists(metrics_file)) return "";
  const Json metrics = read_json(metrics_file);
  if (!metrics.contains("manifest")) return "";
  const fs::path manifest_file = predictions_file.parent_path() / format_json_unquoted(metrics["manifest"]);
  const std::string recorded_hash = get_manifest_hash(read_csv(predictions_file, {"id"}));
  const bool has_changed =
      !recorded_hash.empty() && file_exists(manifest_file) && recorded_hash != manifests.get_hash(manifest_file);
  return has_changed ? manifest_file.filename().string() : "";
}

}  // namespace cxrsev
