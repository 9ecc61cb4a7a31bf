// Declares the fusion module of TMF-RSE, which combines image tokens with a lung mask and the embeddings of the lung
// zones.
#pragma once

#include "cxrsev/models/layers/convolution.hpp"
#include "cxrsev/models/model.hpp"

namespace cxrsev {

// Creates only the submodules of the modalities that the ModelSpec enables.
class MultimodalFusion : public torch::nn::Module {
 public:
  static constexpr int64_t embed_dim = 512;

  MultimodalFusion(std::array<int64_t, 2> token_shape, const ModelSpec& spec);

  // Maps fp32 `image_tokens` (B, token_count, token_dim) to fp32 (B, embed_dim). The constructor's `token_shape` is
  // {token_count, token_dim}.
  at::Tensor forward(const at::Tensor& image_tokens, const ForwardContext& context) const;

 private:
  class MaskEncoder;
  class ZoneEncoder;
  class TwoLayerMlp;
  class CrossAttention;

  at::Tensor position_embedding_;
  std::shared_ptr<Linear> image_projection_;
  std::shared_ptr<LayerNorm> image_norm_;
  std::shared_ptr<MaskEncoder> mask_encoder_;
  std::shared_ptr<ZoneEncoder> zone_encoder_;
  std::shared_ptr<TwoLayerMlp> semantic_gate_, confidence_mlp_, structural_stage_, semantic_stage_;
  std::shared_ptr<CrossAttention> image_attention_, zone_attention_;
  std::shared_ptr<Linear> synergy_gate_, synergy_value_;
};

}  // namespace cxrsev
