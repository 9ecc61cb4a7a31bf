#include "cxrsev/formats/artifacts/tensorboard_events.hpp"

#include <chrono>
#include <cmath>
#include <cstring>
#include <fstream>
#include <numeric>

#include "cxrsev/core/error.hpp"
#include "cxrsev/core/hash.hpp"

namespace cxrsev {
namespace {

template <class T>
std::string encode_little_endian(T value) {
  return std::string(as_byte_view(std::span(&value, 1)));
}

std::string encode_varint(uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  return bytes + static_cast<char>(value);
}

// These functions each encode a protocol buffer field of one wire type.
std::string encode_integer_field(int field_number, uint64_t value) {
  return encode_varint(field_number << 3) + encode_varint(value);
}
std::string encode_bytes_field(int field_number, const std::string& bytes) {
  return encode_varint(field_number << 3 | 2) + encode_varint(bytes.size()) + bytes;
}
std::string encode_float_field(int field_number, float value) {
  return encode_varint(field_number << 3 | 5) + encode_little_endian(value);
}
std::string encode_wall_time(double unix_seconds) {
  return encode_varint(1 << 3 | 1) + encode_little_endian(unix_seconds);
}

// Returns the masked CRC-32C that the TFRecord format specifies.
std::string compute_masked_crc32c(std::string_view bytes) {
  uint32_t crc = ~0U;
  for (const unsigned char byte : bytes) {
    crc ^= byte;
    for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ (crc & 1) * 0x82F63B78;
  }
  return encode_little_endian<uint32_t>(std::rotr(~crc, 15) + 0xA282EAD8);
}

std::string encode_tfrecord(const std::string& event) {
  const std::string length = encode_little_endian<uint64_t>(event.size());
  return length + compute_masked_crc32c(length) + event + compute_masked_crc32c(event);
}

// Maps `val_loss` to `loss/val`, which TensorBoard groups with `loss/train`.
std::string format_tensorboard_tag(const std::string& column) {
  const size_t separator_index = column.find('_');
  return separator_index == std::string::npos
             ? column
             : column.substr(separator_index + 1) + '/' + column.substr(0, separator_index);
}

// Returns the wall time of the first event in `file_bytes`, or else the current time minus the total epoch duration.
double get_run_start_time(const std::string& file_bytes, const History& history) {
  constexpr size_t tag_offset = 12;  // after the record's length and its checksum
  double unix_seconds = 0;
  if (file_bytes.size() > tag_offset + sizeof unix_seconds && file_bytes[tag_offset] == encode_wall_time(0).front()) {
    std::memcpy(&unix_seconds, &file_bytes[tag_offset + 1], sizeof unix_seconds);
    return unix_seconds;
  }
  const std::vector<double> durations = history.get_column_values("seconds");
  unix_seconds = std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
  return unix_seconds - std::reduce(durations.begin(), durations.end());
}

// An epoch's wall time is `unix_seconds` plus the cumulative epoch duration, so a rewrite reproduces the earlier
// records.
std::string encode_event_file(const History& history, double unix_seconds) {
  // The field numbers come from TensorBoard's event.proto and summary.proto.
  enum Field { step = 2, file_version = 3, summary = 5, value = 1, tag = 1, simple_value = 2 };
  Strings summaries(history.epoch_count());
  for (const std::string& column : history.column_names()) {
    if (column == "epoch" || column == "seconds" || format_tensorboard_tag(column).starts_with("count_")) continue;
    const std::vector<double> values = history.get_column_values(column);
    for (size_t i = 0; i < values.size(); ++i) {
      if (std::isnan(values[i])) continue;
      summaries[i] += encode_bytes_field(value, encode_bytes_field(tag, format_tensorboard_tag(column)) +
                                                    encode_float_field(simple_value, static_cast<float>(values[i])));
    }
  }
  std::string bytes =
      encode_tfrecord(encode_wall_time(unix_seconds) + encode_bytes_field(file_version, "brain.Event:2"));
  const std::vector<double> durations = history.get_column_values("seconds");
  for (size_t i = 0; i < summaries.size(); ++i) {
    unix_seconds += durations[i];
    bytes += encode_tfrecord(encode_wall_time(unix_seconds) + encode_integer_field(step, i + 1) +
                             encode_bytes_field(summary, summaries[i]));
  }
  return bytes;
}

}  // namespace

void write_tensorboard_events(const fs::path& path, const History& history) {
  const std::string existing_bytes = file_exists(path) ? read_file(path, 1000 * megabyte) : "";
  const std::string bytes = encode_event_file(history, get_run_start_time(existing_bytes, history));
  if (existing_bytes.empty() || !bytes.starts_with(existing_bytes)) {
    write_file(path, bytes);
  } else if (!(std::ofstream(path, std::ios::app | std::ios::binary)
               << bytes.substr(existing_bytes.size()) << std::flush)) {
    throw Failure("cannot write {}", path.string());
  }
}

}  // namespace cxrsev
