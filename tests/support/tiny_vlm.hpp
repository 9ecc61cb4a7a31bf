// Writes a tiny LLaVA model with random weights as GGUF files that llama.cpp can load.
#pragma once

#include <fmt/format.h>
#include <ggml-cpp.h>

#include "cxrsev/core/io/files.hpp"
#include "cxrsev/core/random.hpp"
#include "cxrsev/core/text.hpp"

namespace cxrsev {

class GgufWriter {
 public:
  explicit GgufWriter(uint64_t seed) : random_(seed) {}

  gguf_context* get_context() const { return gguf_context_.get(); }

  void set_uint32_values(const std::string& prefix, const std::map<std::string, uint32_t>& values) const {
    for (const auto& [key, value] : values) gguf_set_val_u32(get_context(), (prefix + key).c_str(), value);
  }

  // `shape` lists the innermost dimension first, as in ggml.
  void add_random_tensor(const std::string& name, const std::vector<int64_t>& shape) {
    ggml_tensor* tensor =
        ggml_new_tensor(tensor_context_.get(), GGML_TYPE_F32, static_cast<int>(shape.size()), shape.data());
    ggml_set_name(tensor, name.c_str());
    const double mean = shape.size() == 1 && name.ends_with("weight") ? 1 : 0;
    for (float& value : std::span(ggml_get_data_f32(tensor), ggml_nelements(tensor)))
      value = static_cast<float>(mean + random_.uniform(-0.2, 0.2));
    gguf_add_tensor(get_context(), tensor);
  }

  void write(const fs::path& path) const { gguf_write_to_file(get_context(), path.c_str(), /*only_meta=*/false); }

 private:
  Random random_;
  ggml_context_ptr tensor_context_{ggml_init({.mem_size = 4 * megabyte})};
  gguf_context_ptr gguf_context_{gguf_init_empty()};
};

constexpr int tiny_vlm_embedding_dim = 32;

// Writes a one-block LLaMA model with a byte-level vocabulary.
inline void write_tiny_language_model(const fs::path& path, uint64_t seed) {
  constexpr int embedding_dim = tiny_vlm_embedding_dim;
  Strings tokens{"<unk>", "<s>", "</s>"};
  std::vector<int32_t> token_types{2, 3, 3};
  for (int byte = 0; byte < 256; ++byte) tokens.push_back(fmt::format("<0x{:02X}>", byte));
  token_types.resize(tokens.size(), 6);
  std::vector<const char*> token_strings;
  for (const std::string& token : tokens) token_strings.push_back(token.c_str());

  GgufWriter writer(seed);
  gguf_set_val_str(writer.get_context(), "general.architecture", "llama");
  writer.set_uint32_values("llama.", {{"context_length", 8192},
                                      {"embedding_length", embedding_dim},
                                      {"block_count", 1},
                                      {"feed_forward_length", embedding_dim},
                                      {"attention.head_count", 2}});
  gguf_set_val_f32(writer.get_context(), "llama.attention.layer_norm_rms_epsilon", 1e-5F);
  gguf_set_val_str(writer.get_context(), "tokenizer.ggml.model", "llama");
  gguf_set_val_str(writer.get_context(), "tokenizer.chat_template", "mistral-v1");
  gguf_set_arr_str(writer.get_context(), "tokenizer.ggml.tokens", token_strings.data(), token_strings.size());
  gguf_set_arr_data(writer.get_context(), "tokenizer.ggml.token_type", GGUF_TYPE_INT32, token_types.data(),
                    token_types.size());
  writer.add_random_tensor("token_embd.weight", {embedding_dim, std::ssize(tokens)});
  for (const char* norm : {"output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"})
    writer.add_random_tensor(fmt::format("{}.weight", norm), {embedding_dim});
  for (const char* layer : {"attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"})
    writer.add_random_tensor(fmt::format("blk.0.{}.weight", layer), {embedding_dim, embedding_dim});
  writer.write(path);
}

inline void write_tiny_projector(const fs::path& path) {
  constexpr int embedding_dim = tiny_vlm_embedding_dim;
  GgufWriter writer(0);
  gguf_set_val_str(writer.get_context(), "general.architecture", "clip");
  gguf_set_val_str(writer.get_context(), "clip.projector_type", "mlp");
  gguf_set_val_bool(writer.get_context(), "clip.has_vision_encoder", true);
  writer.set_uint32_values("clip.vision.", {{"image_size", 32},
                                            {"patch_size", 8},
                                            {"embedding_length", embedding_dim},
                                            {"feed_forward_length", 2 * embedding_dim},
                                            {"projection_dim", embedding_dim},
                                            {"block_count", 2},
                                            {"attention.head_count", 2}});
  gguf_set_val_f32(writer.get_context(), "clip.vision.attention.layer_norm_epsilon", 1e-5F);
  const std::array normalization_values{0.5F, 0.5F, 0.5F};
  for (const char* key : {"clip.vision.image_mean", "clip.vision.image_std"})
    gguf_set_arr_data(writer.get_context(), key, GGUF_TYPE_FLOAT32, normalization_values.data(),
                      normalization_values.size());
  writer.add_random_tensor("v.class_embd", {embedding_dim});
  writer.add_random_tensor("v.patch_embd.weight", {8, 8, 3, embedding_dim});
  writer.add_random_tensor("v.position_embd.weight", {embedding_dim, 17});
  const auto add_layer = [&](const std::string& name, const std::vector<int64_t>& shape) {
    writer.add_random_tensor(name + ".weight", shape);
    writer.add_random_tensor(name + ".bias", {shape.back()});
  };
  for (const std::string block : {"v.blk.0.", "v.blk.1."}) {
    for (const char* norm : {"ln1", "ln2"}) add_layer(block + norm, {embedding_dim});
    for (const char* layer : {"attn_q", "attn_k", "attn_v", "attn_out"})
      add_layer(block + layer, {embedding_dim, embedding_dim});
    add_layer(block + "ffn_up", {embedding_dim, 2L * embedding_dim});
    add_layer(block + "ffn_down", {2L * embedding_dim, embedding_dim});
  }
  for (const char* layer : {"mm.0", "mm.2"}) add_layer(layer, {embedding_dim, embedding_dim});
  writer.write(path);
}

}  // namespace cxrsev
