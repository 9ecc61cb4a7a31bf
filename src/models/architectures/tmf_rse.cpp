// Implements TMF-RSE: a ViT encoder, the fusion of its tokens with the lung mask and the zone embeddings, and an MLP
// head.
#include <ATen/ATen.h>

#include "cxrsev/formats/artifacts/zone_embeddings.hpp"
#include "cxrsev/ops/cpu_precision.hpp"
#include "fusion.hpp"
#include "vit.hpp"

namespace cxrsev {
namespace {

// The patch tokens are downsampled to this grid size, which keeps cached features small and cross-attention cheap.
constexpr int64_t fusion_token_grid_size = 4;

class TmfRse : public EncoderHeadModel {
 public:
  explicit TmfRse(const ModelSpec& spec)
      : EncoderHeadModel(spec),
        encoder_(*this, find_architecture(spec.encoder).vit_config, spec),
        fusion_(add_layer<MultimodalFusion>(*this, "head.fusion", TmfRse::get_feature_shape(), spec)) {
    int64_t in_features = MultimodalFusion::embed_dim;
    for (const int64_t out_features : {256, 128}) {
      const std::string name = fmt::format("head.hidden.{}.", hidden_layers_.size());
      hidden_layers_.emplace_back(add_layer<Linear>(*this, name + "fc", in_features, out_features),
                                  add_layer<LayerNorm>(*this, name + "norm", out_features, 1e-5));
      in_features = out_features;
    }
    output_layer_ = add_layer<Linear>(*this, "head.outputs", in_features, spec.output_count);
  }

  at::Tensor forward_features(const at::Tensor& images, const ForwardContext& context) override {
    const at::Tensor tokens = encoder_.forward(images, context, VitEncoder::OutputTokens::class_and_patches);
    const at::Tensor patch_grid =
        resize_embedding_grid(tokens.slice(1, 1).transpose(0, 1).flatten(1).contiguous(), fusion_token_grid_size);
    return at::cat({tokens.slice(1, 0, 1), patch_grid.unflatten(1, {images.size(0), -1}).transpose(0, 1)}, 1);
  }

  at::Tensor forward_head(const at::Tensor& features, const ForwardContext& context) override {
    at::Tensor x = fusion_->forward(features, context);
    const ops::Int16GemmGuard fp32_guard(/*enable=*/false);
    for (const auto& [layer, norm] : hidden_layers_) {
      x = at::gelu(norm->forward(layer->forward(x), at::kFloat));
      if (is_training()) x = cxrsev::dropout(x, spec().head.dropout, context.generator);
    }
    return output_layer_->forward(x);
  }

  std::array<int64_t, 2> get_feature_shape() const override {
    return {1 + fusion_token_grid_size * fusion_token_grid_size, encoder_.config().embed_dim};
  }
  size_t get_cpu_micro_batch_size() const override { return encoder_.get_cpu_micro_batch_size(); }

  // Excludes the vision-language model that computes the zone embeddings.
  FlopCounts count_flops() override {
    const at::NoGradGuard no_grad;
    const FlopCounter counter;
    const auto [token_count, token_dim] = get_feature_shape();
    forward_head(at::zeros({1, token_count, token_dim}),
                 {.masks = at::zeros({1, 1, spec().image_size, spec().image_size}),
                  .zone_embeddings = at::zeros({1, zone_count, spec().zone_embedding_dim})});
    const FlopCounts encoder_counts = encoder_.count_flops();
    for (const auto field : {&FlopCounts::conv_linear_macs, &FlopCounts::attention_macs, &FlopCounts::norm_flops})
      FlopCounter::add(field, encoder_counts.*field);
    return counter.counts();
  }

 private:
  VitEncoder encoder_;
  std::shared_ptr<MultimodalFusion> fusion_;
  std::vector<std::pair<std::shared_ptr<Linear>, std::shared_ptr<LayerNorm>>> hidden_layers_;
  std::shared_ptr<Linear> output_layer_;
};

}  // namespace

// NOLINTNEXTLINE(misc-use-internal-linkage): registry.cpp declares it
Architecture define_tmf_rse() {
  return {.name = "tmf_rse",
          .create_model = [](const ModelSpec& spec) { return std::make_shared<TmfRse>(spec); },
          .import_weights =
              [](const TensorMap& checkpoint, const Json& pretrained_config, ModelSpec& spec) {
                return find_architecture(spec.encoder).import_weights(checkpoint, pretrained_config, spec);
              },
          .traits = {.min_image_size = 32, .is_vit = true, .is_multimodal = true}};
}

}  // namespace cxrsev
