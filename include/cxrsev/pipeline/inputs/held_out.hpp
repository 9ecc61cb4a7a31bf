// Selects the manifest rows on which runs are evaluated, and detects their overlap with training.
#pragma once

#include <vector>

#include "cxrsev/formats/artifacts/run_directory.hpp"
#include "cxrsev/formats/tables/manifest.hpp"
#include "cxrsev/pipeline/inputs/auxiliary_inputs.hpp"

namespace cxrsev {

struct HeldOutOptions {
  fs::path manifest_file;  // defaults to the training manifest of the first run
  std::string split;
  bool exclude_training_overlap = false;
  bool skip_unreadable = false;
  AuxiliaryInputs auxiliary_inputs;  // without `manifest_file`, these default to the training inputs
  bool compare_manifest = true;      // if false, the training manifest is not checked for changes
};

// Returns true if `options` selects exactly the rows of the run's stored validation predictions.
bool selects_stored_validation(const HeldOutOptions& options);

fs::path get_manifest_file(const std::vector<RunDirectory>& runs, const HeldOutOptions& options);

// Returns the path for InferenceOptions::embeddings_file, which is empty if none applies.
fs::path get_embeddings_file(const std::vector<RunDirectory>& runs, const HeldOutOptions& options);

// Returns the selected split, with its masks attached and the hash of its manifest recorded.
SplitRows load_split_rows(const std::vector<RunDirectory>& runs, const HeldOutOptions& options);

// Checks that no run trained on any row nor, for a test split, validated on it. Such rows are removed if
// `options.exclude_training_overlap` is set, and cause an InputError otherwise. The train split is returned unchanged.
Table filter_training_overlap(const std::vector<RunDirectory>& runs, const SplitRows& split_rows,
                              const HeldOutOptions& options);

}  // namespace cxrsev
