#include "fusion.hpp"

#include <ATen/ATen.h>

#include "cxrsev/formats/artifacts/zone_embeddings.hpp"

namespace cxrsev {
namespace {

constexpr double fusion_norm_epsilon = 1e-5;

at::Tensor forward_in_compute_dtype(const Linear& layer, const at::Tensor& x, const ForwardContext& context) {
  return layer.forward(x.to(context.compute_dtype)).to(at::kFloat);
}

}  // namespace

// Maps the lung masks (B, 1, S, S) to one token (B, 1, embed_dim).
class MultimodalFusion::MaskEncoder : public torch::nn::Module {
 public:
  MaskEncoder() {
    constexpr int64_t feature_dim = 256;
    int64_t in_channels = 1;
    for (const int64_t out_channels : {16, 32, 64}) {
      torch::nn::Module& block = get_or_add_submodule(*this, "blocks." + std::to_string(blocks_.size()));
      torch::nn::Module& norm = get_or_add_submodule(block, "norm");
      blocks_.push_back({add_layer<Conv2d>(block, "conv", ConvOptions{in_channels, out_channels, {3, 3}, 2}),
                         norm.register_parameter("weight", at::empty({out_channels})),
                         norm.register_parameter("bias", at::empty({out_channels}))});
      in_channels = out_channels;
    }
    feature_layer_ = add_layer<Linear>(*this, "features", in_channels, feature_dim);
    projection_ = add_layer<Linear>(*this, "projection", feature_dim, embed_dim);
  }

  at::Tensor forward(const ForwardContext& context) const {
    constexpr int64_t mask_size = 56;  // a lung outline needs no higher resolution
    constexpr int64_t group_count = 8;
    at::Tensor x = ops::to_channels_last(at::adaptive_avg_pool2d(context.masks, {mask_size, mask_size}));
    for (const auto& [convolution, norm_weight, norm_bias] : blocks_) {
      x = ops::to_channels_last(
          at::group_norm(ops::to_channels_first(convolution->forward(x)), group_count, norm_weight, norm_bias).relu());
    }
    return forward_in_compute_dtype(
               *projection_, forward_in_compute_dtype(*feature_layer_, ops::global_avg_pool2d(x), context), context)
        .unsqueeze(1);
  }

 private:
  struct Block {
    std::shared_ptr<Conv2d> conv;
    at::Tensor norm_weight, norm_bias;
  };

  std::vector<Block> blocks_;
  std::shared_ptr<Linear> feature_layer_, projection_;
};

// Maps the zone embeddings (B, zone_count, zone_embedding_dim) to tokens (B, zone_count, embed_dim).
class MultimodalFusion::ZoneEncoder : public torch::nn::Module {
 public:
  explicit ZoneEncoder(int64_t in_features)
      : norm_(add_layer<LayerNorm>(*this, "norm", in_features, fusion_norm_epsilon)),
        feature_layer_(add_layer<Linear>(*this, "features", in_features, feature_dim)),
        projection_(add_layer<Linear>(*this, "projection", feature_dim, embed_dim)),
        position_embedding_(register_parameter("places", at::empty({zone_count, embed_dim}))) {}

  at::Tensor forward(const ForwardContext& context) const {
    return forward_in_compute_dtype(
               *projection_, feature_layer_->forward(norm_->forward(context.zone_embeddings, context.compute_dtype)),
               context) +
           position_embedding_;
  }

 private:
  static constexpr int64_t feature_dim = 768;

  std::shared_ptr<LayerNorm> norm_;
  std::shared_ptr<Linear> feature_layer_, projection_;
  at::Tensor position_embedding_;
};

class MultimodalFusion::TwoLayerMlp : public torch::nn::Module {
 public:
  TwoLayerMlp(int64_t in_features, int64_t hidden_features, int64_t out_features)
      : fc1_(add_layer<Linear>(*this, "fc1", in_features, hidden_features)),
        fc2_(add_layer<Linear>(*this, "fc2", hidden_features, out_features)) {}

  at::Tensor forward(const at::Tensor& x, const ForwardContext& context) const {
    return forward_in_compute_dtype(*fc2_, at::gelu(forward_in_compute_dtype(*fc1_, x, context)), context);
  }

 private:
  std::shared_ptr<Linear> fc1_, fc2_;
};

// Multi-head attention from `queries` to `tokens`, followed by a residual connection and a layer norm.
class MultimodalFusion::CrossAttention : public torch::nn::Module {
 public:
  CrossAttention()
      : query_projection_(add_layer<Linear>(*this, "q", embed_dim, embed_dim)),
        key_value_projection_(add_layer<Linear>(*this, "kv", embed_dim, 2 * embed_dim)),
        output_projection_(add_layer<Linear>(*this, "proj", embed_dim, embed_dim)),
        norm_(add_layer<LayerNorm>(*this, "norm", embed_dim, fusion_norm_epsilon)) {}

  // If `confidence` (B, 1, 1) is defined, the attention weights are interpolated between uniform weights (confidence 0)
  // and the softmax weights (confidence 1).
  at::Tensor forward(const at::Tensor& queries, const at::Tensor& tokens, const at::Tensor& confidence,
                     const ForwardContext& context) const {
    constexpr int64_t head_count = 8;
    const auto split_heads = [](const at::Tensor& x) { return x.unflatten(2, {head_count, -1}).transpose(1, 2); };
    const auto keys_and_values = forward_in_compute_dtype(*key_value_projection_, tokens, context).chunk(2, 2);
    const at::Tensor q = split_heads(forward_in_compute_dtype(*query_projection_, queries, context));
    FlopCounter::add(&FlopCounts::attention_macs, 2 * queries.numel() * tokens.size(1));
    at::Tensor weights = (q.matmul(split_heads(keys_and_values[0]).mT()) / std::sqrt(q.size(3))).softmax(3);
    if (confidence.defined()) {
      const at::Tensor head_confidence = confidence.unsqueeze(1);
      weights = head_confidence * weights + (1 - head_confidence) / tokens.size(1);
    }
    const at::Tensor attention_output = weights.matmul(split_heads(keys_and_values[1])).transpose(1, 2).flatten(2);
    return norm_->forward(queries + forward_in_compute_dtype(*output_projection_, attention_output, context),
                          at::kFloat);
  }

 private:
  std::shared_ptr<Linear> query_projection_, key_value_projection_, output_projection_;
  std::shared_ptr<LayerNorm> norm_;
};

MultimodalFusion::MultimodalFusion(std::array<int64_t, 2> token_shape, const ModelSpec& spec)
    : position_embedding_(register_parameter("places", at::empty({token_shape[0], embed_dim}))),
      image_projection_(add_layer<Linear>(*this, "image.projection", token_shape[1], embed_dim)),
      image_norm_(add_layer<LayerNorm>(*this, "image.norm", embed_dim, fusion_norm_epsilon)) {
  const bool fuses_zones = spec.zone_embedding_dim > 0;
  if (spec.fuses_mask || fuses_zones) image_attention_ = add_layer<CrossAttention>(*this, "image_attention");
  if (spec.fuses_mask) {
    mask_encoder_ = add_layer<MaskEncoder>(*this, "mask");
    confidence_mlp_ = add_layer<TwoLayerMlp>(*this, "confidence", embed_dim, 64, 1);
    structural_stage_ = add_layer<TwoLayerMlp>(*this, "structural_stage", 2 * embed_dim, embed_dim, embed_dim);
  }
  if (fuses_zones) {
    zone_encoder_ = add_layer<ZoneEncoder>(*this, "zones", spec.zone_embedding_dim);
    semantic_gate_ = add_layer<TwoLayerMlp>(*this, "semantic_gate", embed_dim, embed_dim, embed_dim);
    semantic_stage_ = add_layer<TwoLayerMlp>(*this, "semantic_stage", 2 * embed_dim, embed_dim, embed_dim);
  }
  if (spec.fuses_mask && fuses_zones) {
    zone_attention_ = add_layer<CrossAttention>(*this, "zone_attention");
    synergy_gate_ = add_layer<Linear>(*this, "synergy.gate", 3 * embed_dim, embed_dim);
    synergy_value_ = add_layer<Linear>(*this, "synergy.value", embed_dim, embed_dim);
  }
}

at::Tensor MultimodalFusion::forward(const at::Tensor& image_tokens, const ForwardContext& context) const {
  const auto pool_tokens = [](const at::Tensor& tokens) { return tokens.mean(1, /*keepdim=*/true); };
  at::Tensor tokens = at::gelu(image_norm_->forward(
      forward_in_compute_dtype(*image_projection_, image_tokens, context) + position_embedding_, at::kFloat));
  if (!image_attention_) return tokens.mean(1);

  std::vector<at::Tensor> queries;
  at::Tensor confidence;
  if (mask_encoder_) {
    queries.push_back(mask_encoder_->forward(context));
    confidence = confidence_mlp_->forward(queries.back(), context).sigmoid();
  }
  if (zone_encoder_) {
    queries.push_back(zone_encoder_->forward(context));
    tokens = tokens * semantic_gate_->forward(pool_tokens(queries.back()), context).sigmoid();
  }

  // The mask and zone tokens attend to the image tokens, and then the mask token attends to the zone tokens.
  const at::Tensor attended_tokens = image_attention_->forward(at::cat(queries, 1), tokens, confidence, context);
  const at::Tensor image_token = pool_tokens(tokens);
  const at::Tensor zone_tokens = attended_tokens.slice(1, mask_encoder_ ? 1 : 0);
  at::Tensor mask_token = attended_tokens.slice(1, 0, 1);
  if (zone_attention_) mask_token = zone_attention_->forward(mask_token, zone_tokens, confidence, context);

  at::Tensor fused_token = image_token;
  if (structural_stage_)
    fused_token = fused_token + structural_stage_->forward(at::cat({fused_token, mask_token}, 2), context);
  if (semantic_stage_)
    fused_token = fused_token + semantic_stage_->forward(at::cat({fused_token, pool_tokens(zone_tokens)}, 2), context);
  if (synergy_value_) {
    const at::Tensor gate =
        forward_in_compute_dtype(*synergy_gate_, at::cat({image_token, mask_token, pool_tokens(zone_tokens)}, 2),
                                 context)
            .sigmoid();
    fused_token = fused_token + gate * forward_in_compute_dtype(*synergy_value_, fused_token, context);
  }
  return fused_token.squeeze(1);
}

}  // namespace cxrsev
