#include "cxrsev/formats/artifacts/safetensors_header.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "cxrsev/core/error.hpp"
#include "cxrsev/core/json.hpp"

namespace cxrsev {
namespace {

constexpr uint64_t max_safetensors_header_bytes = 100 * megabyte;
constexpr size_t max_tensor_dimension_count = 8;
constexpr uint64_t max_tensor_element_count = uint64_t{1} << 40;

const std::map<std::string, uint64_t> safetensors_dtype_sizes{{"F64", 8}, {"F32", 4}, {"F16", 2}, {"BF16", 2},
                                                              {"I64", 8}, {"I32", 4}, {"U8", 1},  {"BOOL", 1}};

bool is_unsigned_integer_array(const Json& entry, const char* key) {
  return entry.contains(key) && entry[key].is_array() &&
         std::ranges::all_of(entry[key], [](const Json& size) { return size.is_number_unsigned(); });
}

SafetensorsEntry parse_safetensors_entry(const std::string& name, const Json& entry, const std::string& file) {
  const auto create_error = [&](std::string_view reason) {
    return InputError("{}: tensor '{}' {}", file, name, reason);
  };
  if (!entry.contains("dtype") || !is_unsigned_integer_array(entry, "shape") ||
      !is_unsigned_integer_array(entry, "data_offsets") || entry["data_offsets"].size() != 2 ||
      entry["shape"].size() > max_tensor_dimension_count) {
    throw create_error("lacks a valid dtype, shape or data_offsets");
  }
  SafetensorsEntry tensor{.name = name,
                          .dtype = format_json_unquoted(entry["dtype"]),
                          .shape = {},
                          .begin_offset = entry["data_offsets"][0].get<uint64_t>(),
                          .end_offset = entry["data_offsets"][1].get<uint64_t>()};
  if (!safetensors_dtype_sizes.contains(tensor.dtype))
    throw create_error(fmt::format("has the unsupported dtype {}", tensor.dtype));

  uint64_t size_bytes = safetensors_dtype_sizes.at(tensor.dtype);
  uint64_t max_dimension_size = max_tensor_element_count;
  for (const uint64_t size : entry["shape"]) {
    if (size > max_dimension_size)
      throw create_error(fmt::format("has too many elements; the limit is {}", max_tensor_element_count));
    max_dimension_size /= std::max<uint64_t>(size, 1);
    size_bytes *= size;
    tensor.shape.push_back(static_cast<int64_t>(size));
  }
  if (tensor.end_offset < tensor.begin_offset || tensor.end_offset - tensor.begin_offset != size_bytes) {
    throw create_error(
        fmt::format("has data_offsets [{}, {}] that do not match its shape, expected a range of {} bytes",
                    tensor.begin_offset, tensor.end_offset, size_bytes));
  }
  return tensor;
}

uint64_t read_safetensors_header_length(const InputFile& file) {
  const std::string name = file.path().string();
  if (contains({".pth", ".pt", ".bin", ".ckpt"}, to_lower(file.path().extension().string()))) {
    throw InputError(
        "{} is a Python pickle, and weights must be safetensors. Convert it once with:\n  python -c \"import "
        "sys, torch, safetensors.torch as s; s.save_file(torch.load(sys.argv[1], map_location='cpu'), "
        "sys.argv[2])\" WEIGHTS{} model.safetensors",
        name, file.path().extension().string());
  }
  uint64_t header_length = 0;
  file.read(0, &header_length, sizeof header_length);
  if (header_length > max_safetensors_header_bytes) {
    throw InputError("{} is not a safetensors file, or its header is over {} MB", name,
                     max_safetensors_header_bytes / megabyte);
  }
  if (header_length > file.size() - sizeof header_length)
    throw InputError("{} is truncated: its header length is {} bytes, but the file has {}", name, header_length,
                     file.size());
  return header_length;
}

}  // namespace

SafetensorsHeader parse_safetensors_header(std::string_view json, uint64_t data_bytes, const std::string& file) {
  const Json document = parse_json(json, "the header of " + file);
  if (!document.is_object()) throw InputError("{} is not a safetensors file", file);
  SafetensorsHeader header;
  for (const auto& [name, entry] : document.items()) {
    if (name == "__metadata__") {
      for (const auto& [key, value] : entry.items()) header.metadata[key] = format_json_unquoted(value);
    } else {
      header.tensors.push_back(parse_safetensors_entry(name, entry, file));
    }
  }
  std::ranges::stable_sort(header.tensors, {}, [](const SafetensorsEntry& tensor) {
    return std::pair(tensor.begin_offset, tensor.end_offset);
  });

  uint64_t covered_bytes = 0;
  for (const SafetensorsEntry& tensor : header.tensors) {
    if (tensor.begin_offset != covered_bytes)
      throw InputError("{}: tensor '{}' overlaps another or leaves a gap: its offset is {}, expected {}", file,
                       tensor.name, tensor.begin_offset, covered_bytes);
    covered_bytes = tensor.end_offset;
  }
  if (covered_bytes != data_bytes) {
    throw InputError("{} is {}: its header describes {} bytes of tensor data, but the file has {}", file,
                     covered_bytes > data_bytes ? "truncated" : "corrupt", covered_bytes, data_bytes);
  }
  return header;
}

std::pair<SafetensorsHeader, uint64_t> read_safetensors_header(const InputFile& file) {
  const uint64_t header_length = read_safetensors_header_length(file);
  const uint64_t data_start = sizeof header_length + header_length;
  return {parse_safetensors_header(file.read(sizeof header_length, header_length), file.size() - data_start,
                                   file.path().string()),
          data_start};
}

Digest compute_safetensors_checksum(const std::map<std::string, std::string_view>& tensor_bytes_by_name,
                                    const SafetensorsMetadata& metadata) {
  Digest checksum;
  for (const auto& [key, value] : metadata) checksum = extend_hash(extend_hash(checksum, key), value);
  for (const auto& [name, bytes] : tensor_bytes_by_name) checksum = extend_hash(extend_hash(checksum, name), bytes);
  return checksum;
}

SafetensorsMetadata read_safetensors_metadata(const fs::path& path) {
  return read_safetensors_header(InputFile(path)).first.metadata;
}

std::string read_safetensors_checksum(const fs::path& path) {
  const InputFile file(path);
  const auto [header, data_start] = read_safetensors_header(file);
  if (header.metadata.contains(safetensors_checksum_key)) return header.metadata.at(safetensors_checksum_key);

  const std::string data = file.read(data_start, file.size() - data_start);
  std::map<std::string, std::string_view> bytes_by_name;
  for (const SafetensorsEntry& entry : header.tensors)
    bytes_by_name[entry.name] =
        std::string_view(data).substr(entry.begin_offset, entry.end_offset - entry.begin_offset);
  return compute_safetensors_checksum(bytes_by_name, header.metadata).to_hex();
}

}  // namespace cxrsev
