// Opens the three severity branches (mild, moderate, severe) and tabulates their probabilities, for `cross-infer` and
// `route`.
#pragma once

#include "cxrsev/pipeline/inference.hpp"
#include "cxrsev/pipeline/model_artifact.hpp"

namespace cxrsev {

// Throws an InputError unless `paths` are three distinct binary classifiers, in tier order, with compatible splits.
std::vector<ModelArtifact> open_branch_models(const Paths& paths);

// Returns the model id of the three branches together, or an empty string if any branch's id is unknown.
std::string combine_branch_ids(const std::vector<ModelArtifact>& branches);

// Returns a table with `id`, `label`, `p1` to `p3`, the passthrough columns, and the combined model id.
Table build_branch_probability_table(const std::vector<ModelArtifact>& branches, const InferenceResult& inference);

}  // namespace cxrsev
