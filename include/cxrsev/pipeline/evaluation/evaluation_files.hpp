// Writes and inspects the output directory of an evaluation, for any task.
#pragma once

#include "cxrsev/pipeline/evaluation/evaluation.hpp"
#include "cxrsev/pipeline/inputs/manifest_cache.hpp"

namespace cxrsev {

constexpr const char* metrics_file_name = "metrics.json";
// With --internal, the internal test predictions are written to this file, next to predictions.csv.
inline const std::string internal_predictions_file_name = "internal-predictions.csv";

// Appends the fields of `result.provenance` to `result.json`, with null for an empty field.
void add_provenance(EvaluateResult& result);

// Writes `result` to `options.output_directory`. The predictions are written only if `source` is a model.
void write_evaluation(const PredictionSource& source, const EvaluateOptions& options, const EvaluateResult& result);

// If `predictions_file` belongs to an evaluation whose manifest has since changed, returns the manifest's file name.
// Otherwise returns an empty string.
std::string find_changed_manifest(const fs::path& predictions_file, ManifestCache& manifests);

}  // namespace cxrsev
