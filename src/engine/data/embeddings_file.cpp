#include "cxrsev/engine/data/embeddings_file.hpp"

#include <ATen/ATen.h>
#include <fmt/ranges.h>

#include "cxrsev/core/error.hpp"
#include "cxrsev/models/weights/safetensors.hpp"

namespace cxrsev {
namespace {

constexpr const char* embeddings_source_key = "cxrsev_source";

std::string format_inputs_hash_key(const std::string& id) { return "cxrsev_inputs:" + id; }

}  // namespace

ZoneEmbeddings read_embeddings(const fs::path& path) {
  SafetensorsFile file = read_safetensors(path);
  if (file.tensors.empty()) throw InputError("invalid embeddings file {}: it contains no tensors", path.string());
  ZoneEmbeddings embeddings{.source = file.metadata[embeddings_source_key]};
  for (const auto& [id, tensor] : file.tensors) {
    if (embeddings.embedding_dim == 0 && tensor.dim() == 2) embeddings.embedding_dim = static_cast<int>(tensor.size(1));
    if (embeddings.embedding_dim == 0 || tensor.sizes() != at::IntArrayRef{zone_count, embeddings.embedding_dim}) {
      throw InputError("{}: '{}' has the shape {}, expected [{}, WIDTH] with the same WIDTH for every image",
                       path.string(), id, tensor.sizes().vec(), zone_count);
    }
    const at::Tensor values = tensor.to(at::kFloat);
    if (!values.isfinite().all().item<bool>())
      throw InputError("{}: the embedding of '{}' contains NaN or infinite values", path.string(), id);
    const auto* value_data = values.const_data_ptr<float>();
    embeddings.entries_by_id[id] = {{value_data, value_data + values.numel()},
                                    file.metadata[format_inputs_hash_key(id)]};
  }
  return embeddings;
}

std::string read_embeddings_source(const fs::path& path) {
  return read_safetensors_metadata(path)[embeddings_source_key];
}

void write_embeddings(const fs::path& path, const ZoneEmbeddings& embeddings) {
  TensorMap tensors;
  SafetensorsMetadata metadata{{embeddings_source_key, embeddings.source}};
  for (const auto& [id, entry] : embeddings.entries_by_id) {
    tensors[id] = at::tensor(entry.values).view({zone_count, embeddings.embedding_dim});
    metadata[format_inputs_hash_key(id)] = entry.inputs_hash;
  }
  write_safetensors(path, tensors, metadata);
}

}  // namespace cxrsev
