// Converts the ViT and DINO checkpoints of timm, torchvision and transformers to the tensors of VitEncoder.
#include <ATen/ATen.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "cxrsev/core/error.hpp"
#include "models/architectures/vit.hpp"

namespace cxrsev {
namespace {

// The key names and the default hyperparameters of one library's ViT checkpoints.
struct VitCheckpointFormat {
  std::vector<std::pair<std::string, std::string>> key_replacements;  // map to timm's names; applied in order
  std::array<double, 3> pixel_mean{0.5, 0.5, 0.5};
  std::array<double, 3> pixel_std{0.5, 0.5, 0.5};
  double norm_epsilon = 1e-6;
  // These two fields select the bicubic interpolation with which the library resizes position embeddings.
  bool antialias = false;
  bool align_corners = false;
};

const VitCheckpointFormat timm_vit_format{.key_replacements = {}, .antialias = true};

const VitCheckpointFormat torchvision_vit_format{
    .key_replacements = {{"class_token", "cls_token"},
                         {"conv_proj.", "patch_embed.proj."},
                         {"encoder.pos_embedding", "pos_embed"},
                         {"encoder.layers.encoder_layer_", "blocks."},
                         {".ln_1.", ".norm1."},
                         {".ln_2.", ".norm2."},
                         {".self_attention.in_proj_", ".attn.qkv."},
                         {".self_attention.out_proj.", ".attn.proj."},
                         {".mlp.0.", ".mlp.fc1."},
                         {".mlp.3.", ".mlp.fc2."},
                         {".mlp.linear_", ".mlp.fc"},  // the name in torchvision's published checkpoints
                         {"encoder.ln.", "norm."},
                         {"heads.", ""}},
    .pixel_mean = imagenet_mean,
    .pixel_std = imagenet_std,
    .align_corners = true};

const VitCheckpointFormat transformers_vit_format{
    .key_replacements = {{"vit.", ""},
                         {"dinov2.", ""},
                         {".layer_scale", ".ls"},
                         {".lambda1", ".gamma"},
                         {"embeddings.cls_token", "cls_token"},
                         {"embeddings.position_embeddings", "pos_embed"},
                         {"embeddings.patch_embeddings.projection.", "patch_embed.proj."},
                         {"encoder.layer.", "blocks."},
                         {".layernorm_before.", ".norm1."},
                         {".layernorm_after.", ".norm2."},
                         {".attention.attention.", ".attn."},
                         {".attention.output.dense.", ".attn.proj."},
                         {".intermediate.dense.", ".mlp.fc1."},
                         {".output.dense.", ".mlp.fc2."},
                         {"layernorm.", "norm."},
                         {"classifier.", "head."},
                         {"pooler.", "pre_logits."}},
    .norm_epsilon = 1e-12};

const VitCheckpointFormat transformers_dinov3_format{
    .key_replacements = {{"model.layer.", "layer."},
                         {"layer.", "blocks."},
                         {"embeddings.cls_token", "cls_token"},
                         {"embeddings.register_tokens", "reg_token"},
                         {"embeddings.patch_embeddings.", "patch_embed.proj."},
                         {".attention.q_proj.", ".attn.query."},
                         {".attention.k_proj.", ".attn.key."},
                         {".attention.v_proj.", ".attn.value."},
                         {".attention.o_proj.", ".attn.proj."},
                         {".layer_scale", ".gamma_"},
                         {".lambda1", ""},
                         {".up_proj.", ".fc1."},
                         {".down_proj.", ".fc2."}}};

const VitCheckpointFormat& detect_vit_checkpoint_format(const TensorMap& checkpoint) {
  if (checkpoint.contains("class_token")) return torchvision_vit_format;
  if (checkpoint.contains("embeddings.patch_embeddings.weight")) return transformers_dinov3_format;
  for (const std::string prefix : {"", "vit.", "dinov2."}) {
    if (checkpoint.contains(prefix + "embeddings.cls_token")) return transformers_vit_format;
  }
  return timm_vit_format;
}

TensorMap rename_checkpoint_keys(const TensorMap& checkpoint, const VitCheckpointFormat& format) {
  TensorMap tensors;
  for (const auto& [stored_name, tensor] : checkpoint) {
    std::string name = stored_name;
    for (const auto& [pattern, replacement] : format.key_replacements) {
      if (const size_t offset = name.find(pattern); offset != std::string::npos)
        name.replace(offset, pattern.size(), replacement);
    }
    // These tensors are used only in pretraining.
    if (!name.starts_with("pre_logits.") && !name.ends_with("mask_token")) tensors[name] = tensor;
  }
  return tensors;
}

// Adds zeros for the biases that a DINOv3 checkpoint omits: always the key bias, and in some checkpoints also the query
// and value biases.
void add_missing_attention_biases(TensorMap& tensors, const VitConfig& config) {
  for (int64_t block_index = 0; block_index < config.depth; ++block_index) {
    const std::string key_prefix = fmt::format("blocks.{}.attn.", block_index);
    if (tensors.contains(key_prefix + "qkv.bias")) continue;
    for (const std::string projection : {"query", "key", "value"}) {
      const auto timm_bias = tensors.extract(key_prefix + projection.front() + "_bias");
      tensors.try_emplace(fmt::format("{}{}.bias", key_prefix, projection),
                          timm_bias ? timm_bias.mapped() : at::zeros({config.embed_dim}));
    }
  }
}

void fuse_query_key_value(TensorMap& tensors, int64_t depth) {
  for (int64_t block_index = 0; block_index < depth; ++block_index) {
    for (const char* parameter_name : {"weight", "bias"}) {
      const auto format_key = [&](const char* projection) {
        return fmt::format("blocks.{}.attn.{}.{}", block_index, projection, parameter_name);
      };
      std::vector<at::Tensor> projections;
      for (const char* projection : {"query", "key", "value"}) {
        const auto node = tensors.extract(format_key(projection));
        if (node && node.mapped().dim() > 0 &&
            (projections.empty() || projections[0].sizes() == node.mapped().sizes())) {
          projections.push_back(node.mapped());
        }
      }
      if (projections.size() == 3) tensors[format_key("qkv")] = at::cat(projections);
    }
  }
}

// Resizes `embedding` (1, 1 + G * G, C) to a grid of `grid_size`. Returns a tensor of any other shape unchanged, so
// that load_state_dict() reports it.
at::Tensor resize_position_embedding(const at::Tensor& embedding, int64_t grid_size,
                                     const VitCheckpointFormat& format) {
  if (embedding.dim() != 3 || embedding.size(0) != 1 || embedding.size(1) < 2 || embedding.size(2) < 1)
    return embedding;
  const int64_t source_grid_size = std::lround(std::sqrt(embedding.size(1) - 1));
  if (source_grid_size == grid_size || 1 + source_grid_size * source_grid_size != embedding.size(1)) return embedding;

  const at::Tensor embedding_fp32 = embedding.to(at::kFloat);
  const at::Tensor patch_grid = embedding_fp32.slice(1, 1)
                                    .unflatten(1, {source_grid_size, source_grid_size})
                                    .permute({0, 3, 1, 2});  // (1, C, G, G)
  const at::Tensor resized_grid =
      format.antialias ? at::_upsample_bicubic2d_aa(patch_grid, {grid_size, grid_size}, format.align_corners)
                       : at::upsample_bicubic2d(patch_grid, {grid_size, grid_size}, format.align_corners);
  return at::cat({embedding_fp32.slice(1, 0, 1), resized_grid.flatten(2).transpose(1, 2)}, 1);
}

}  // namespace

TensorMap import_vit_weights(const VitConfig& config, const TensorMap& checkpoint, const Json& pretrained_config,
                             ModelSpec& spec) {
  // No tensor's shape depends on num_attention_heads or hidden_act, so load_state_dict() cannot detect a mismatch.
  const int64_t head_count = pretrained_config.value("num_attention_heads", config.head_count);
  const std::string activation = pretrained_config.value("hidden_act", "gelu");
  if (head_count != config.head_count || activation != "gelu") {
    throw InputError("the checkpoint has {} heads and hidden_act {}, but {} requires {} heads and gelu", head_count,
                     activation, spec.name, config.head_count);
  }
  const VitCheckpointFormat& format = detect_vit_checkpoint_format(checkpoint);
  const bool is_dino = config.family != VitConfig::Family::plain;
  spec.pixel_mean = is_dino ? imagenet_mean : format.pixel_mean;
  spec.pixel_std = is_dino ? imagenet_std : format.pixel_std;
  spec.norm_epsilon = is_dino ? 1e-6 : format.norm_epsilon;

  TensorMap tensors = rename_checkpoint_keys(checkpoint, format);
  if (config.family == VitConfig::Family::dinov3) {
    spec.norm_epsilon = 1e-5;
    add_missing_attention_biases(tensors, config);
  }
  fuse_query_key_value(tensors, config.depth);
  if (const auto embedding_entry = tensors.find("pos_embed"); embedding_entry != tensors.end()) {
    embedding_entry->second =
        resize_position_embedding(embedding_entry->second, config.compute_grid_size(spec.image_size), format);
  }
  return tensors;
}

}  // namespace cxrsev
