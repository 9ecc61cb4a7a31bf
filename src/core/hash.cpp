#include "cxrsev/core/hash.hpp"

#include <fmt/format.h>

#include <array>

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace cxrsev {

std::string Digest::to_hex() const { return fmt::format("{:016x}{:016x}", high, low); }

Digest hash_bytes(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return {.high = hash.high64, .low = hash.low64};
}

Digest extend_hash(const Digest& prefix_hash, std::string_view bytes) {
  const std::array digests{prefix_hash, hash_bytes(bytes)};
  return hash_bytes(as_byte_view(std::span<const Digest>(digests)));
}

}  // namespace cxrsev
