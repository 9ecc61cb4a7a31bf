// Reads and writes safetensors files. write_safetensors() stores a checksum in the metadata, and read_safetensors()
// verifies it.
#pragma once

#include <ATen/core/Tensor.h>

#include <map>
#include <string>

#include "cxrsev/core/hash.hpp"
#include "cxrsev/core/io/files.hpp"
#include "cxrsev/formats/artifacts/safetensors_header.hpp"

namespace cxrsev {

using TensorMap = std::map<std::string, at::Tensor>;

struct SafetensorsFile {
  TensorMap tensors;  // on the CPU
  SafetensorsMetadata metadata;
  Digest checksum;
};

SafetensorsFile read_safetensors(const fs::path& path);
void write_safetensors(const fs::path& path, const TensorMap& tensors, SafetensorsMetadata metadata = {});

// Returns a view of the bytes of `tensor`, which must be contiguous and on the CPU.
std::string_view get_tensor_bytes(const at::Tensor& tensor);

}  // namespace cxrsev
