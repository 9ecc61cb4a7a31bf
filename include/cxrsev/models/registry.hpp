// Looks up architectures by name, and validates a config against them. This header does not include LibTorch.
#pragma once

#include <string>

#include "cxrsev/formats/artifacts/model_spec.hpp"

namespace cxrsev {

struct ModelTraits {
  int default_image_size = 224;
  int min_image_size = 1;
  bool is_vit = false;  // only a ViT supports model.frozen and attention rollout
  bool supports_token_drop = false;
  bool is_segmentation = false;
  bool is_multimodal = false;
};

ModelSpec create_model_spec(const Config& config, size_t output_count,
                            int zone_embedding_dim = ModelSpec::default_zone_embedding_dim);

Strings list_model_names();
// Throws InputError, which lists the known names, if `name` is not registered.
const ModelTraits& get_model_traits(const std::string& name);

// Throws InputError if model.name is unknown, or if `config` sets an option that the architecture does not support.
void check_model_config(const Config& config);
// Returns the hub id of the architecture's pretrained weights. Throws InputError if it has none.
const std::string& get_default_weights(const std::string& name);

}  // namespace cxrsev
