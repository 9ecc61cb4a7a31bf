// Loads class predictions with their labels, from a model or from any predictions table.
#pragma once

#include "cxrsev/pipeline/evaluation/prediction_source.hpp"
#include "cxrsev/pipeline/inputs/held_out.hpp"
#include "cxrsev/pipeline/runtime.hpp"
#include "cxrsev/stats/classification_metrics.hpp"

namespace cxrsev {

// Selects the rows to evaluate, and maps their labels to classes.
struct EvaluationDataOptions {
  HeldOutOptions held_out;
  Strings label_mappings;  // LABEL=CLASS, or LABEL= to exclude the label
  std::string positive_class;
  std::string class_order;  // comma-separated, from the least severe; the severity tiers have a default order
  // If true, a --map label that the source lacks is an error, which is thrown before inference.
  bool require_mapped_labels = false;
};

struct LoadedPredictions {
  Predictions predictions;
  size_t excluded_count = 0;  // rows that have no class or overlap training
  size_t skipped_count = 0;   // unreadable images
  Strings warnings;
  Strings known_labels;          // the labels of the table or the model, before --map is applied
  std::string manifest_changes;  // as format_manifest_changes() returns them
};

// Throws if --map names a label that is not among `known_labels`.
void check_mapped_labels(const EvaluationDataOptions& options, const Strings& known_labels);

// For a model, returns its stored validation predictions or runs inference on the selected rows. Logs the warnings.
LoadedPredictions load_predictions(const PredictionSource& source, EvaluationDataOptions options,
                                   const Runtime& runtime);
LoadedPredictions load_table_predictions(const Table& table, const EvaluationDataOptions& options);

}  // namespace cxrsev
