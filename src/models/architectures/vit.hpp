// Declares the Vision Transformer (Dosovitskiy et al. 2021), with DINOv2 (Oquab et al. 2023) and DINOv3 (Siméoni et al.
// 2025).
#pragma once

#include "architecture.hpp"
#include "cxrsev/models/layers/layers.hpp"

namespace cxrsev {

// Registers its layers with `parent` under timm's names.
class VitEncoder {
 public:
  enum class OutputTokens { class_only, class_and_patches };

  VitEncoder(torch::nn::Module& parent, const VitConfig& config, const ModelSpec& spec);

  // Returns `output_tokens` after the final layer norm, as fp32 (B, token_count, embed_dim).
  at::Tensor forward(const at::Tensor& images, const ForwardContext& context, OutputTokens output_tokens) const;

  const VitConfig& config() const { return config_; }
  FlopCounts count_flops() const;
  size_t get_cpu_micro_batch_size() const;

 private:
  class Block;

  at::Tensor embed_tokens(const at::Tensor& images, const ForwardContext& context) const;

  VitConfig config_;
  int64_t patch_count_;
  at::Tensor class_token_;
  at::Tensor register_tokens_;
  at::Tensor position_embedding_;
  std::shared_ptr<GrayPatchEmbed> patch_embed_;
  std::shared_ptr<LayerNorm> norm_;
  std::vector<std::shared_ptr<Block>> blocks_;
};

// The head of a plain ViT reads the class token. The head of a DINO model reads the class token concatenated with the
// mean of the patch tokens.
Architecture define_vit(const std::string& name, const VitConfig& config, const std::string& default_weights);

// Implements Architecture::import_weights for the key names of timm, torchvision and transformers.
TensorMap import_vit_weights(const VitConfig& config, const TensorMap& checkpoint, const Json& pretrained_config,
                             ModelSpec& spec);

}  // namespace cxrsev
