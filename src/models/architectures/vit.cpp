#include "vit.hpp"

#include <ATen/ATen.h>

#include <numbers>

#include "cxrsev/ops/fused_ops.hpp"

namespace cxrsev {
namespace {

using VitFamily = VitConfig::Family;

// DINOv3's rotary position embedding (RoPE). Rotates the query and key of each patch by angles that depend on its
// coordinates. The values, the class token and the register tokens are unchanged.
class RotaryEmbedding {
 public:
  RotaryEmbedding(const VitConfig& config, int64_t grid_size, const at::TensorOptions& options)
      : head_count_(config.head_count) {
    constexpr double max_period = 100;
    const int64_t frequency_count = config.embed_dim / config.head_count / 4;
    const at::Tensor coordinates = (at::arange(grid_size, options) * 2 + 1) / grid_size - 1;
    const at::Tensor frequencies =
        (at::arange(frequency_count, options) * (-std::log(max_period) / static_cast<double>(frequency_count))).exp();
    const at::Tensor axis_angles = at::outer(coordinates, 2 * std::numbers::pi * frequencies);
    const at::Tensor patch_angles =
        at::cat({axis_angles.unsqueeze(1).expand({-1, grid_size, -1}), axis_angles.expand({grid_size, -1, -1})}, 2)
            .view({-1, 1, 1, 2 * frequency_count});
    const at::Tensor angles =
        at::constant_pad_nd(at::cat({-patch_angles, patch_angles}, 3).expand({-1, 2, -1, -1}),
                            {0, 0, 0, 0, 0, 1, 1 + config.register_token_count(), 0});  // (T, 3, 1, D)
    cos_ = angles.cos();
    sin_ = angles.sin();
  }

  at::Tensor operator()(const at::Tensor& qkv) const {
    const at::Tensor projections = qkv.unflatten(2, {3, head_count_, -1});
    return at::addcmul(projections * cos_, projections.roll(projections.size(4) / 2, 4), sin_)
        .flatten(2)
        .to(qkv.scalar_type());
  }

 private:
  int64_t head_count_;
  at::Tensor cos_, sin_;
};

at::Tensor register_layer_scale(torch::nn::Module& block, const VitConfig& config, int branch_number) {
  if (config.family == VitFamily::plain) return {};
  const std::string suffix = std::to_string(branch_number);
  if (config.family == VitFamily::dinov3)
    return block.register_parameter("gamma_" + suffix, at::empty({config.embed_dim}));
  return get_or_add_submodule(block, "ls" + suffix).register_parameter("gamma", at::empty({config.embed_dim}));
}

// Returns shortcut + layer(x) * scale. If `scale` is undefined, the layer fuses the addition, which saves one pass over
// the data.
template <class Layer>
at::Tensor add_scaled_residual(const at::Tensor& shortcut, const Layer& layer, const at::Tensor& x,
                               const at::Tensor& scale) {
  return scale.defined() ? at::addcmul(shortcut, layer.forward(x), scale) : layer.forward(x, shortcut);
}

class Vit : public EncoderHeadModel {
 public:
  Vit(const VitConfig& config, const ModelSpec& spec)
      : EncoderHeadModel(spec),
        encoder_(*this, config, spec),
        uses_patch_pooling_(config.family != VitFamily::plain && !spec.dense),
        head_(*this, (uses_patch_pooling_ ? 2 : 1) * config.embed_dim, spec) {}

  at::Tensor forward_features(const at::Tensor& images, const ForwardContext& context) override {
    if (!uses_patch_pooling_ && !spec().dense)
      return encoder_.forward(images, context, VitEncoder::OutputTokens::class_only);
    const at::Tensor tokens = encoder_.forward(images, context, VitEncoder::OutputTokens::class_and_patches);
    if (spec().dense) return tokens.slice(1, 1).unflatten(1, {encoder_.config().compute_grid_size(images.size(2)), -1});
    return at::stack({tokens.select(1, 0), tokens.slice(1, 1).mean(1)}, 1);
  }

  at::Tensor forward_head(const at::Tensor& features, const ForwardContext& context) override {
    return head_.forward(spec().dense ? features : features.flatten(1), context.generator);
  }

  std::array<int64_t, 2> get_feature_shape() const override {
    return {uses_patch_pooling_ ? 2 : 1, encoder_.config().embed_dim};
  }
  size_t get_cpu_micro_batch_size() const override { return encoder_.get_cpu_micro_batch_size(); }

  FlopCounts count_flops() override {
    FlopCounts counts = encoder_.count_flops();
    const int64_t grid_size = spec().dense ? encoder_.config().compute_grid_size(spec().image_size) : 1;
    counts.conv_linear_macs += grid_size * grid_size * head_.count_macs();
    return counts;
  }

 private:
  VitEncoder encoder_;
  bool uses_patch_pooling_;
  Head head_;
};

}  // namespace

class VitEncoder::Block : public torch::nn::Module {
 public:
  Block(const VitConfig& config, double epsilon)
      : head_count_(config.head_count),
        norm1_(add_layer<LayerNorm>(*this, "norm1", config.embed_dim, epsilon)),
        qkv_(add_layer<Linear>(*this, "attn.qkv", config.embed_dim, 3 * config.embed_dim)),
        projection_(add_layer<Linear>(*this, "attn.proj", config.embed_dim, config.embed_dim)),
        norm2_(add_layer<LayerNorm>(*this, "norm2", config.embed_dim, epsilon)),
        mlp_(*this, config.embed_dim),
        fc1_(get_mlp_layer("fc1")),
        fc2_(get_mlp_layer("fc2")),
        attention_layer_scale_(register_layer_scale(*this, config, 1)),
        mlp_layer_scale_(register_layer_scale(*this, config, 2)) {}

  // Maps fp32 `tokens` (B, T, C) to the first `query_count` output tokens. Grad-CAM captures the normalized input of
  // the last block, because that is the last layer whose patch tokens always have a gradient.
  at::Tensor forward(const at::Tensor& tokens, int64_t query_count, bool is_last_block,
                     const std::optional<RotaryEmbedding>& rotary_embedding, const ForwardContext& context) const {
    const at::Tensor normalized_tokens = norm1_->forward(tokens, context.compute_dtype);
    at::Tensor qkv = qkv_->forward(is_last_block ? context.capture_features(normalized_tokens) : normalized_tokens);
    if (rotary_embedding) qkv = (*rotary_embedding)(qkv);
    if (context.capture != nullptr && context.capture->capture_attention)
      context.capture->attention_weights.push_back(ops::compute_mean_attention_weights(qkv, head_count_));
    const at::Tensor x = add_scaled_residual(ops::slice_leading_tokens(tokens, query_count), *projection_,
                                             ops::attention(qkv, head_count_, query_count), attention_layer_scale_);
    return add_scaled_residual(x, mlp_, norm2_->forward(x, context.compute_dtype), mlp_layer_scale_);
  }

  // Computes forward() with the operators that are fused for a GPU. The input and the output are `tokens` + `branch`:
  // each layer norm also performs the residual addition that precedes it.
  void forward_fused(at::Tensor& tokens, ops::ResidualBranch& branch, int64_t query_count,
                     const std::optional<RotaryEmbedding>& rotary_embedding, const ForwardContext& context) const {
    const auto apply_add_layer_norm = [&](const LayerNorm& norm) {
      const auto [sum, normalized] =
          ops::add_layer_norm(tokens, branch, norm.weight, norm.bias, norm.epsilon, context.compute_dtype);
      tokens = sum;
      return normalized;
    };
    const auto apply_linear = [&](const at::Tensor& x, const Linear& layer, const at::Tensor& bias = {}) {
      return ops::mixed_precision_linear(x, layer.weight, bias, context.half_weight_cache);
    };
    at::Tensor qkv = apply_linear(apply_add_layer_norm(*norm1_), *qkv_, qkv_->bias);
    if (rotary_embedding) qkv = (*rotary_embedding)(qkv);
    const at::Tensor attended = ops::fused_attention(qkv, head_count_, query_count, context.is_deterministic);
    tokens = ops::slice_leading_tokens(tokens, query_count);
    branch = {apply_linear(attended, *projection_), projection_->bias, attention_layer_scale_};
    const at::Tensor hidden = ops::bias_gelu(apply_linear(apply_add_layer_norm(*norm2_), *fc1_), fc1_->bias);
    branch = {apply_linear(hidden, *fc2_), fc2_->bias, mlp_layer_scale_};
  }

 private:
  const Linear* get_mlp_layer(const std::string& name) {
    return get_or_add_submodule(*this, "mlp." + name).as<Linear>();
  }

  int64_t head_count_;
  std::shared_ptr<LayerNorm> norm1_;
  std::shared_ptr<Linear> qkv_, projection_;
  std::shared_ptr<LayerNorm> norm2_;
  Mlp mlp_;
  const Linear *fc1_, *fc2_;  // the layers of `mlp_`
  at::Tensor attention_layer_scale_, mlp_layer_scale_;
};

VitEncoder::VitEncoder(torch::nn::Module& parent, const VitConfig& config, const ModelSpec& spec)
    : config_(config),
      patch_count_(config.compute_grid_size(spec.image_size) * config.compute_grid_size(spec.image_size)),
      class_token_(parent.register_parameter("cls_token", at::empty({1, 1, config.embed_dim}))),
      patch_embed_(add_layer<GrayPatchEmbed>(parent, "patch_embed.proj", config.patch_size, config.embed_dim, spec)),
      norm_(add_layer<LayerNorm>(parent, "norm", config.embed_dim, spec.norm_epsilon)) {
  if (config.family == VitFamily::dinov3) {
    register_tokens_ =
        parent.register_parameter("reg_token", at::empty({1, config.register_token_count(), config.embed_dim}));
  } else {
    position_embedding_ = parent.register_parameter("pos_embed", at::empty({1, 1 + patch_count_, config.embed_dim}));
  }
  for (int64_t i = 0; i < config.depth; ++i) {
    blocks_.push_back(add_layer<Block>(parent, "blocks." + std::to_string(i), config, spec.norm_epsilon));
  }
}

at::Tensor VitEncoder::embed_tokens(const at::Tensor& images, const ForwardContext& context) const {
  at::Tensor patches = patch_embed_->forward(images, context.compute_dtype).to(at::kFloat);
  at::Tensor prefix_tokens;
  if (register_tokens_.defined()) {
    prefix_tokens = at::cat({class_token_, register_tokens_}, 1);
  } else {
    const auto position_embeddings = position_embedding_.squeeze(0).split_with_sizes({1, patch_count_});
    prefix_tokens = class_token_ + position_embeddings[0];
    patches = patches + resize_embedding_grid(position_embeddings[1], config_.compute_grid_size(images.size(2)));
  }
  if (context.token_drop > 0) patches = drop_tokens(patches, context.token_drop, context.generator);
  return at::cat({prefix_tokens.expand({images.size(0), -1, -1}), patches}, 1);
}

at::Tensor VitEncoder::forward(const at::Tensor& images, const ForwardContext& context,
                               OutputTokens output_tokens) const {
  const int64_t grid_size = config_.compute_grid_size(images.size(2));
  if (context.capture != nullptr) context.capture->padded_image_size = grid_size * config_.patch_size;
  std::optional<RotaryEmbedding> rotary_embedding;
  if (register_tokens_.defined()) rotary_embedding.emplace(config_, grid_size, images.options());

  at::Tensor x = embed_tokens(images, context);
  const bool is_fused = context.capture == nullptr && ops::prefers_fused_operators(x.device(), context.compute_dtype);
  ops::ResidualBranch branch;
  for (const auto& block : blocks_) {
    const bool is_last_block = block == blocks_.back();
    const int64_t query_count = is_last_block && output_tokens == OutputTokens::class_only ? 1 : x.size(1);
    if (is_fused) {
      block->forward_fused(x, branch, query_count, rotary_embedding, context);
    } else {
      x = block->forward(x, query_count, is_last_block, rotary_embedding, context);
    }
  }
  x = ops::add_branch(x, branch);
  if (register_tokens_.defined()) x = at::cat({x.slice(1, 0, 1), x.slice(1, 1 + config_.register_token_count())}, 1);
  return norm_->forward(x, at::kFloat);
}

FlopCounts VitEncoder::count_flops() const {
  const auto [patch_size, embed_dim, depth, head_count, family] = config_;
  const int64_t token_count = 1 + config_.register_token_count() + patch_count_;
  const int64_t element_count = token_count * embed_dim;
  return {.conv_linear_macs = patch_count_ * 3 * patch_size * patch_size * embed_dim +
                              depth * element_count * (4 + 2 * Mlp::expansion_ratio) * embed_dim,
          .attention_macs = depth * element_count * 2 * token_count,
          .norm_flops = (2 * depth + 1) * element_count * FlopCounts::layer_norm_flops_per_element};
}

size_t VitEncoder::get_cpu_micro_batch_size() const {
  constexpr int64_t cache_resident_element_count = 1'600'000;  // two images in ViT-B/16 at 512 px
  return std::max<int64_t>(1, cache_resident_element_count / ((1 + patch_count_) * config_.embed_dim));
}

Architecture define_vit(const std::string& name, const VitConfig& config, const std::string& default_weights) {
  return {.name = name,
          .default_weights = default_weights,
          .create_model = [config](const ModelSpec& spec) { return std::make_shared<Vit>(config, spec); },
          .import_weights = std::bind_front(import_vit_weights, config),
          .traits = {.min_image_size = config.family == VitFamily::dinov3 ? 32 : 1,
                     .is_vit = true,
                     .supports_token_drop = config.family != VitFamily::dinov3},
          .vit_config = config};
}

}  // namespace cxrsev
