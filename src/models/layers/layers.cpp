#include "cxrsev/models/layers/layers.hpp"

#include <ATen/ATen.h>

#include <cmath>

#include "cxrsev/models/flop_counter.hpp"
#include "cxrsev/ops/cpu_precision.hpp"

namespace cxrsev {

Linear::Linear(int64_t in_features, int64_t out_features, bool has_bias)
    : weight(register_parameter("weight", at::empty({out_features, in_features}))),
      bias(has_bias ? register_parameter("bias", at::empty({out_features})) : at::Tensor()) {}

at::Tensor Linear::forward(const at::Tensor& x, const std::optional<at::Tensor>& residual) const {
  FlopCounter::add(&FlopCounts::conv_linear_macs, x.numel() * weight.size(0));
  return ops::linear(x, weight, bias, residual, packed_weight_cache_);
}

ops::LinearParameters Linear::prepare_fused_call(int64_t row_count) const {
  FlopCounter::add(&FlopCounts::conv_linear_macs, row_count * weight.numel());
  return {weight, bias, &packed_weight_cache_};
}

LayerNorm::LayerNorm(int64_t embed_dim, double norm_epsilon)
    : weight(register_parameter("weight", at::empty({embed_dim}))),
      bias(register_parameter("bias", at::empty({embed_dim}))),
      epsilon(norm_epsilon) {}

at::Tensor LayerNorm::forward(const at::Tensor& x, at::ScalarType output_dtype) const {
  FlopCounter::add(&FlopCounts::norm_flops, FlopCounts::layer_norm_flops_per_element * x.numel());
  return ops::layer_norm(x, weight, bias, epsilon, output_dtype);
}

GrayPatchEmbed::GrayPatchEmbed(int64_t patch_size, int64_t embed_dim, const ModelSpec& spec)
    : weight_(register_parameter("weight", at::empty({embed_dim, 3, patch_size, patch_size}))),
      bias_(register_parameter("bias", at::empty({embed_dim}))),
      pixel_mean_(spec.pixel_mean),
      pixel_std_(spec.pixel_std) {}

at::Tensor GrayPatchEmbed::forward(const at::Tensor& images, at::ScalarType compute_dtype) const {
  // Pixels are centered on the first channel's mean, which keeps 16-bit products accurate. The bias absorbs the
  // differences between that mean and the other two.
  const std::vector<at::Tensor> channels = weight_.flatten(2).unbind(1);  // each is (embed_dim, patch pixels)
  at::Tensor weight = channels[0] / pixel_std_[0];
  at::Tensor bias = bias_;
  for (const int c : {1, 2}) {
    weight = weight + channels[c] / pixel_std_[c];
    bias = bias + channels[c].sum(1) * ((pixel_mean_[0] - pixel_mean_[c]) / pixel_std_[c]);
  }

  const int64_t patch_size = weight_.size(2);
  const int64_t grid_size = (images.size(2) + patch_size - 1) / patch_size;
  const int64_t padding = grid_size * patch_size - images.size(2);
  const at::Tensor patches = at::constant_pad_nd((images - pixel_mean_[0]).to(compute_dtype), {0, padding, 0, padding})
                                 .view({-1, grid_size, patch_size, grid_size, patch_size})
                                 .transpose(2, 3)
                                 .reshape({-1, grid_size * grid_size, patch_size * patch_size});
  FlopCounter::add(&FlopCounts::conv_linear_macs, grid_size * grid_size * weight_.numel());
  return at::linear(patches, weight.to(compute_dtype), bias.to(compute_dtype));
}

at::Tensor GrayPatchEmbed::forward_unpadded(const at::Tensor& images, at::ScalarType compute_dtype) const {
  const int64_t grid_size = images.size(2) / weight_.size(2);
  const int64_t cropped_size = grid_size * weight_.size(2);
  return forward(images.narrow(2, 0, cropped_size).narrow(3, 0, cropped_size), compute_dtype)
      .to(at::kFloat)
      .unflatten(1, {grid_size, grid_size});
}

Head::Head(torch::nn::Module& parent, int64_t in_features, const ModelSpec& spec, const std::string& name)
    : config_(spec.head) {
  for (int i = 0; i + 1 < config_.layers; ++i) {
    layers_.push_back(add_layer<Linear>(parent, "pre_head." + std::to_string(i), in_features, config_.width));
    in_features = config_.width;
  }
  layers_.push_back(add_layer<Linear>(parent, name, in_features, spec.output_count));
}

at::Tensor Head::forward(at::Tensor x, const std::optional<at::Generator>& generator) const {
  const ops::Int16GemmGuard fp32_guard(/*enable=*/false);
  for (const auto& layer : layers_) {
    if (layer->is_training()) x = cxrsev::dropout(x, config_.dropout, generator);
    x = layer->forward(x);
    if (layer != layers_.back()) x = ops::apply_activation(x, config_.activation);
  }
  return x;
}

int64_t Head::count_macs() const {
  int64_t count = 0;
  for (const auto& layer : layers_) count += layer->weight.numel();
  return count;
}

torch::nn::Module& get_or_add_submodule(torch::nn::Module& parent, const std::string& path) {
  torch::nn::Module* submodule = &parent;
  for (const std::string& name : split_text(path, '.')) {
    const auto children = submodule->named_children();
    submodule = children.contains(name) ? children[name].get()
                                        : submodule->register_module(name, std::make_shared<torch::nn::Module>()).get();
  }
  return *submodule;
}

Mlp::Mlp(torch::nn::Module& parent, int64_t embed_dim)
    : fc1_(add_layer<Linear>(parent, "mlp.fc1", embed_dim, expansion_ratio * embed_dim)),
      fc2_(add_layer<Linear>(parent, "mlp.fc2", expansion_ratio * embed_dim, embed_dim)) {}

at::Tensor Mlp::forward(const at::Tensor& x, const std::optional<at::Tensor>& residual) const {
  const int64_t row_count = x.numel() / x.size(-1);
  return ops::mlp(x, fc1_->prepare_fused_call(row_count), fc2_->prepare_fused_call(row_count), residual);
}

at::Tensor dropout(const at::Tensor& x, double drop_probability, const std::optional<at::Generator>& generator) {
  return drop_probability > 0
             ? x * at::empty_like(x).bernoulli_(1 - drop_probability, generator).div_(1 - drop_probability)
             : x;
}

at::Tensor drop_tokens(const at::Tensor& tokens, double drop_fraction, const std::optional<at::Generator>& generator) {
  const int64_t kept_count = std::max(1L, std::lround(static_cast<double>(tokens.size(1)) * (1 - drop_fraction)));
  const at::Tensor permutation = at::rand({tokens.size(0), tokens.size(1)}, generator, tokens.options()).argsort();
  return tokens.gather(1, permutation.narrow(1, 0, kept_count).unsqueeze(2).expand({-1, -1, tokens.size(2)}));
}

at::Tensor resize_embedding_grid(const at::Tensor& embeddings, int64_t grid_size) {
  const int64_t source_grid_size = std::lround(std::sqrt(embeddings.size(0)));
  if (grid_size == source_grid_size) return embeddings;
  // The resize is two matrix products, because ATen's interpolation has no deterministic backward pass on a GPU.
  const at::Tensor identity =
      at::eye(source_grid_size, embeddings.options()).view({1, 1, source_grid_size, source_grid_size});
  const at::Tensor interpolation_matrix =
      at::_upsample_bilinear2d_aa(identity, {grid_size, source_grid_size}, false).view({grid_size, source_grid_size});
  return interpolation_matrix
      .matmul(interpolation_matrix.mm(embeddings.view({source_grid_size, -1})).view({grid_size, source_grid_size, -1}))
      .flatten(0, 1);
}

}  // namespace cxrsev
