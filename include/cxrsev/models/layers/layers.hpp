// Declares the layers that transformers and heads share. A layer owns fp32 parameters, counts FLOPs, and calls an
// operator of the ops module, which selects the backend.
#pragma once

#include <torch/nn/module.h>

#include <memory>
#include <vector>

#include "cxrsev/models/registry.hpp"
#include "cxrsev/ops/ops.hpp"

namespace cxrsev {

// Computes in the dtype of its input.
class Linear : public torch::nn::Module {
 public:
  // If `has_bias` is false, `bias` is undefined and is not registered.
  Linear(int64_t in_features, int64_t out_features, bool has_bias = true);
  // With an fp32 `residual`, returns the output plus `residual` in fp32.
  at::Tensor forward(const at::Tensor& x, const std::optional<at::Tensor>& residual = {}) const;
  // Counts the FLOPs of `row_count` input rows, and returns the parameters for an operator that fuses this layer.
  ops::LinearParameters prepare_fused_call(int64_t row_count) const;

  at::Tensor weight;
  at::Tensor bias;

 private:
  mutable ops::PackedWeightCache packed_weight_cache_;
};

// Normalizes an fp32 input in fp32, and returns the result as `output_dtype`.
struct LayerNorm : torch::nn::Module {
  LayerNorm(int64_t embed_dim, double norm_epsilon);
  at::Tensor forward(const at::Tensor& x, at::ScalarType output_dtype) const;

  at::Tensor weight;
  at::Tensor bias;
  double epsilon;
};

// Embeds the patches of a grayscale image as an RGB patch embedding would after normalizing the image and repeating it
// in three channels. It sums the weights of the channels first, which takes a third of the operations.
class GrayPatchEmbed : public torch::nn::Module {
 public:
  GrayPatchEmbed(int64_t patch_size, int64_t embed_dim, const ModelSpec& spec);
  // Maps (B, 1, S, S) to (B, patch_count, embed_dim). Pads the last patches if S is not a multiple of `patch_size`.
  at::Tensor forward(const at::Tensor& images, at::ScalarType compute_dtype) const;

  // Drops incomplete patches, and returns the fp32 feature map (B, S / patch_size, S / patch_size, embed_dim).
  at::Tensor forward_unpadded(const at::Tensor& images, at::ScalarType compute_dtype) const;

 private:
  at::Tensor weight_;
  at::Tensor bias_;
  std::array<double, 3> pixel_mean_;
  std::array<double, 3> pixel_std_;
};

// Maps features to the model's outputs in fp32. Registers the output layer as `name`, and any hidden layers as
// `pre_head.N`, with `parent`.
class Head {
 public:
  Head(torch::nn::Module& parent, int64_t in_features, const ModelSpec& spec, const std::string& name = "head");
  at::Tensor forward(at::Tensor x, const std::optional<at::Generator>& generator) const;
  int64_t count_macs() const;

 private:
  HeadConfig config_;
  std::vector<std::shared_ptr<Linear>> layers_;
};

// Returns the submodule of `parent` at a dotted `path` such as "layer1.0", and creates any missing level.
torch::nn::Module& get_or_add_submodule(torch::nn::Module& parent, const std::string& path);

// Constructs a Layer from `arguments`, and registers it with `parent` at the dotted `path`.
template <class Layer, class... Arguments>
std::shared_ptr<Layer> add_layer(torch::nn::Module& parent, const std::string& path, Arguments&&... arguments) {
  const size_t dot_index = path.rfind('.');
  torch::nn::Module& submodule =
      dot_index == std::string::npos ? parent : get_or_add_submodule(parent, path.substr(0, dot_index));
  return submodule.register_module(path.substr(dot_index + 1),
                                   std::make_shared<Layer>(std::forward<Arguments>(arguments)...));
}

// A transformer's feed-forward network: linear, GELU, linear. Registers `mlp.fc1` and `mlp.fc2` with `parent`.
class Mlp {
 public:
  static constexpr int64_t expansion_ratio = 4;

  Mlp(torch::nn::Module& parent, int64_t embed_dim);

  at::Tensor forward(const at::Tensor& x, const std::optional<at::Tensor>& residual = {}) const;

 private:
  std::shared_ptr<Linear> fc1_, fc2_;
};

at::Tensor dropout(const at::Tensor& x, double drop_probability, const std::optional<at::Generator>& generator);

// Drops `drop_fraction` of `tokens` (B, T, C). Each image keeps an independent random subset, of at least one token.
at::Tensor drop_tokens(const at::Tensor& tokens, double drop_fraction, const std::optional<at::Generator>& generator);
// Resizes a square grid of `embeddings` (G * G, C) to (grid_size * grid_size, C) with Pillow's antialiased bilinear
// filter.
at::Tensor resize_embedding_grid(const at::Tensor& embeddings, int64_t grid_size);

}  // namespace cxrsev
