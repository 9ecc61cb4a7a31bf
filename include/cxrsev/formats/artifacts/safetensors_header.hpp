// Parses the header of a safetensors file and validates every size and offset, without LibTorch.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "cxrsev/core/hash.hpp"
#include "cxrsev/core/io/files.hpp"

namespace cxrsev {

using SafetensorsMetadata = std::map<std::string, std::string>;

// The metadata key under which cxrsev stores compute_safetensors_checksum() of the rest of the file.
constexpr const char* safetensors_checksum_key = "cxrsev_checksum";

struct SafetensorsEntry {
  std::string name;
  std::string dtype;
  std::vector<int64_t> shape;
  uint64_t begin_offset = 0;  // relative to the end of the header
  uint64_t end_offset = 0;
};

struct SafetensorsHeader {
  std::vector<SafetensorsEntry> tensors;  // in file order; together they cover the data exactly
  SafetensorsMetadata metadata;
};

SafetensorsHeader parse_safetensors_header(std::string_view json, uint64_t data_bytes, const std::string& file);

// Returns the header, and the byte offset at which the tensor data starts.
std::pair<SafetensorsHeader, uint64_t> read_safetensors_header(const InputFile& file);

Digest compute_safetensors_checksum(const std::map<std::string, std::string_view>& tensor_bytes_by_name,
                                    const SafetensorsMetadata& metadata);

// Reads only the header.
SafetensorsMetadata read_safetensors_metadata(const fs::path& path);
// Returns the checksum in the metadata without verifying it, or computes one for a file from another program.
std::string read_safetensors_checksum(const fs::path& path);

}  // namespace cxrsev
