// Describes an architecture to the registry.
#pragma once

#include <functional>

#include <fmt/format.h>

#include "cxrsev/models/model.hpp"

namespace cxrsev {

struct VitConfig {
  // DINOv2 adds LayerScale to each residual branch. DINOv3 also adds register tokens, and replaces the learned position
  // embedding with a rotary one.
  enum class Family { plain, dinov2, dinov3 };

  int64_t patch_size = 0;
  int64_t embed_dim = 0;
  int64_t depth = 0;
  int64_t head_count = 0;
  Family family = Family::plain;

  // Returns the number of patches per row, including an incomplete last one.
  int64_t compute_grid_size(int64_t image_size) const { return (image_size + patch_size - 1) / patch_size; }
  int64_t register_token_count() const { return family == Family::dinov3 ? 4 : 0; }
};

struct Architecture {
  std::string name;
  std::string default_weights;  // a hub id, or empty if there are no pretrained weights
  std::function<std::shared_ptr<Model>(const ModelSpec&)> create_model;
  // Returns `checkpoint` renamed and reshaped for the model that `spec` describes, and sets in `spec` the default
  // normalization of such checkpoints. `pretrained_config` is the checkpoint's config.
  std::function<TensorMap(const TensorMap& checkpoint, const Json& pretrained_config, ModelSpec& spec)> import_weights;

  ModelTraits traits;
  std::string head_name = "head";  // the module name of the output layer
  bool uses_kaiming_init = false;  // for convolutions; all other random weights have a standard deviation of 0.02
  VitConfig vit_config;            // all zero unless the architecture is a ViT
};

const Architecture& find_architecture(const std::string& name);

constexpr std::array<double, 3> imagenet_mean{0.485, 0.456, 0.406};
constexpr std::array<double, 3> imagenet_std{0.229, 0.224, 0.225};

// Implements `import_weights` for checkpoints with timm's names and ImageNet normalization.
TensorMap import_imagenet_weights(const TensorMap& checkpoint, const Json& pretrained_config, ModelSpec& spec);

// Implements `import_weights` for checkpoints with timm's names that were ported from TensorFlow, whose input range is
// [-1, 1].
TensorMap import_tensorflow_weights(const TensorMap& checkpoint, const Json& pretrained_config, ModelSpec& spec);

// Five stride-2 stages reduce this size to 2 x 2, so batch norm can compute a variance even for a batch of one image.
constexpr int min_convnet_image_size = 64;

}  // namespace cxrsev
