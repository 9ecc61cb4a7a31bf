// Computes 128-bit XXH3 content hashes. They identify data and detect corruption, and are not cryptographic.
#pragma once

#include <compare>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace cxrsev {

struct Digest {
  uint64_t high = 0;
  uint64_t low = 0;

  std::string to_hex() const;
  auto operator<=>(const Digest&) const = default;
};

Digest hash_bytes(std::string_view bytes);
// Returns the hash of `prefix_hash` followed by the hash of `bytes`.
Digest extend_hash(const Digest& prefix_hash, std::string_view bytes);

template <class T>
std::string_view as_byte_view(std::span<T> values) {
  return {reinterpret_cast<const char*>(values.data()), values.size_bytes()};
}

}  // namespace cxrsev
