// Detects changes to a model's training manifest since training.
#pragma once

#include "cxrsev/pipeline/inputs/manifest_cache.hpp"
#include "cxrsev/pipeline/model_artifact.hpp"

namespace cxrsev {

// Returns a sentence that counts and names the training and validation images whose label or split has changed. It is
// empty if none has, or if the manifest no longer exists.
std::string format_manifest_changes(const ModelArtifact& model, ManifestCache& manifests);
std::string format_manifest_changes(const ModelArtifact& model);

}  // namespace cxrsev
