// Finds the runs that are ablations of another run, or repeats of it with a different seed.
#pragma once

#include "classification_results.hpp"

namespace cxrsev {

// `model` has the architecture, training data and evaluation images of `reference_model`, but different settings.
struct ModelVariant {
  const EvaluatedModel* reference_model = nullptr;
  const EvaluatedModel* model = nullptr;
  std::string changed_settings;  // "KEY = VALUE, ..."; empty if only train.seed differs
};

// Groups `models`, which were evaluated on the same images, by architecture and training data. The reference model of a
// group is the one with the fewest settings that differ from the others'; a tie selects the first.
std::vector<ModelVariant> find_model_variants(const std::vector<const EvaluatedModel*>& models,
                                              const std::vector<StoredRun>& runs);

}  // namespace cxrsev
