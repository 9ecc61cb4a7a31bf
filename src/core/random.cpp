#include "cxrsev/core/random.hpp"

#include "cxrsev/core/hash.hpp"

namespace cxrsev {

uint64_t derive_seed(uint64_t seed, std::string_view purpose, uint64_t index) {
  return extend_hash({.high = seed, .low = index}, purpose).low;
}

}  // namespace cxrsev
