#include "cxrsev/models/weights/safetensors.hpp"

#include <ATen/ATen.h>

#include <nlohmann/json.hpp>

#include "cxrsev/core/error.hpp"
#include "cxrsev/core/json.hpp"

namespace cxrsev {
namespace {

const std::map<std::string, at::ScalarType> safetensors_dtypes_by_name{
    {"F64", at::kDouble}, {"F32", at::kFloat}, {"F16", at::kHalf}, {"BF16", at::kBFloat16},
    {"I64", at::kLong},   {"I32", at::kInt},   {"U8", at::kByte},  {"BOOL", at::kBool}};

const std::string& get_safetensors_dtype_name(const at::Tensor& tensor) {
  for (const auto& [name, dtype] : safetensors_dtypes_by_name) {
    if (dtype == tensor.scalar_type()) return name;
  }
  throw Failure("cannot write a tensor of dtype {} to a safetensors file", c10::toString(tensor.scalar_type()));
}

Digest compute_tensor_map_checksum(const TensorMap& tensors, const SafetensorsMetadata& metadata) {
  std::map<std::string, std::string_view> bytes_by_name;
  for (const auto& [name, tensor] : tensors) bytes_by_name[name] = get_tensor_bytes(tensor);
  return compute_safetensors_checksum(bytes_by_name, metadata);
}

}  // namespace

SafetensorsFile read_safetensors(const fs::path& path) {
  const InputFile file(path);
  const auto [header, data_start] = read_safetensors_header(file);

  SafetensorsFile contents{.tensors = {}, .metadata = header.metadata, .checksum = {}};
  for (const SafetensorsEntry& entry : header.tensors) {
    const at::Tensor tensor = at::empty(entry.shape, safetensors_dtypes_by_name.at(entry.dtype));
    file.read(data_start + entry.begin_offset, tensor.mutable_data_ptr(), tensor.nbytes());
    contents.tensors[entry.name] = tensor;
  }
  const auto stored_checksum = contents.metadata.extract(safetensors_checksum_key);
  contents.checksum = compute_tensor_map_checksum(contents.tensors, contents.metadata);
  if (stored_checksum && stored_checksum.mapped() != contents.checksum.to_hex()) {
    throw InputError("{} is corrupt or was modified: its checksum is {}, expected {}", path.string(),
                     contents.checksum.to_hex(), stored_checksum.mapped());
  }
  return contents;
}

void write_safetensors(const fs::path& path, const TensorMap& tensors, SafetensorsMetadata metadata) {
  TensorMap cpu_tensors;
  for (const auto& [name, tensor] : tensors) cpu_tensors[name] = tensor.detach().cpu().contiguous();
  metadata["format"] = "pt";
  const std::string checksum = compute_tensor_map_checksum(cpu_tensors, metadata).to_hex();
  metadata[safetensors_checksum_key] = checksum;

  Json header{{"__metadata__", metadata}};
  uint64_t offset = 0;
  for (const auto& [name, tensor] : cpu_tensors) {
    header[name] = {{"dtype", get_safetensors_dtype_name(tensor)},
                    {"shape", tensor.sizes().vec()},
                    {"data_offsets", {offset, offset + tensor.nbytes()}}};
    offset += tensor.nbytes();
  }
  std::string header_text = format_json(header);
  header_text.resize((header_text.size() + 7) / 8 * 8, ' ');  // aligns the data to 8 bytes for readers that use mmap
  const uint64_t header_length = header_text.size();

  AtomicFile file(path);
  file.write(as_byte_view(std::span(&header_length, 1)));
  file.write(header_text);
  for (const auto& [name, tensor] : cpu_tensors) file.write(get_tensor_bytes(tensor));
  file.commit();
}

std::string_view get_tensor_bytes(const at::Tensor& tensor) {
  return {static_cast<const char*>(tensor.const_data_ptr()), tensor.nbytes()};
}

}  // namespace cxrsev
