// Reads and writes zone embeddings as a safetensors file with a (zone_count, embedding_dim) tensor for each image id.
// This header does not need LibTorch.
#pragma once

#include "cxrsev/core/io/files.hpp"
#include "cxrsev/formats/artifacts/zone_embeddings.hpp"

namespace cxrsev {

ZoneEmbeddings read_embeddings(const fs::path& path);
// Returns `ZoneEmbeddings::source`, which is empty for any other safetensors file.
std::string read_embeddings_source(const fs::path& path);
void write_embeddings(const fs::path& path, const ZoneEmbeddings& embeddings);

}  // namespace cxrsev
