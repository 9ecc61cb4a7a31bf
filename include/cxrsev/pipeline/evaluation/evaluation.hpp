// Defines the options and the result of an evaluation, which are the same for every task.
#pragma once

#include <nlohmann/json.hpp>

#include "cxrsev/core/json.hpp"
#include "cxrsev/pipeline/evaluation/labeled_predictions.hpp"
#include "cxrsev/pipeline/result_summary.hpp"
#include "cxrsev/stats/comparison.hpp"

namespace cxrsev {

struct EvaluateOptions {
  fs::path source_path;  // a run, an ensemble or a predictions table
  EvaluationDataOptions evaluation_data;
  std::optional<double> threshold;  // recomputes the decisions of a binary classifier
  fs::path internal_source_path;    // optional: the model's run or internal test predictions, for the gap
  BootstrapOptions bootstrap;
  fs::path output_directory;  // optional
};

// Pairs each CSV file name with its contents. A table that does not apply has no rows.
using EvaluationTables = std::vector<std::pair<std::string, Table>>;

// Each field is empty if it is unknown or does not apply.
struct EvaluationProvenance {
  std::string model_id;
  std::string manifest_hash;
  std::string manifest_changes;  // as format_manifest_changes() returns them
};

inline EvaluationProvenance get_provenance(const Table& predictions, const std::string& manifest_changes) {
  return {get_model_id(predictions), get_manifest_hash(predictions), manifest_changes};
}

struct EvaluateResult {
  Json json;  // the contents of metrics.json
  EvaluationTables tables;
  Table predictions;                          // the evaluated rows
  std::optional<Table> internal_predictions;  // the evaluated rows of `internal_source_path`

  std::string headline;      // names the split and the image count
  size_t skipped_count = 0;  // unreadable images
  ResultSummary summary;
  EvaluationProvenance provenance;
};

}  // namespace cxrsev
