// Resolves pretrained weights to local files, downloading them from the Hugging Face Hub if needed.
#pragma once

#include <vector>

#include "cxrsev/experiments/study/step.hpp"
#include "cxrsev/formats/config/config.hpp"

namespace cxrsev {

// Returns `model.weights` with `default` replaced by the architecture's hub id.
WeightsSource get_weights_source(const ModelConfig& model);

// Returns the safetensors file, downloading it if it is not in the hub cache, or an empty path for random
// initialization. A local file is not checked for existence.
fs::path locate_weights(const WeightsSource& source);

// Locates each distinct source, and returns its file. Throws one InputError that lists every unavailable source.
std::vector<std::pair<WeightsSource, fs::path>> resolve_weights(const std::vector<WeightsSource>& sources);

// Loads a config as load_config() does, but `data.manifest` may be absent.
Config load_config_without_data(const fs::path& file, Strings overrides);

// Returns the weights of each run of `command` that has not started; a started run continues from its checkpoint.
std::vector<WeightsSource> list_required_weights(const TrainingCommand& command);

// Returns the required weights of all training commands of a study. Weights that an earlier step will write are
// omitted. If a command's config file is the output of an earlier step and does not exist yet, the command's overrides
// are applied to the model configs of the earlier commands whose output directory contains that file, or of all earlier
// commands if none does.
std::vector<WeightsSource> list_required_weights(const std::vector<TrainingCommand>& commands,
                                                 const fs::path& study_directory);

}  // namespace cxrsev
