// Generates seeded random numbers that are identical across standard libraries, unlike <random>'s distributions.
#pragma once

#include <cstdint>
#include <random>
#include <string_view>
#include <utility>
#include <vector>

namespace cxrsev {

// Returns an independent seed for each (`purpose`, `index`), so that no draw depends on the number of earlier draws.
uint64_t derive_seed(uint64_t seed, std::string_view purpose, uint64_t index = 0);

class Random {
 public:
  explicit Random(uint64_t seed) : engine_(seed) {}

  double uniform() { return static_cast<double>(engine_() >> 11) * 0x1p-53; }
  double uniform(double low, double high) { return low + (high - low) * uniform(); }
  size_t uniform_index(size_t bound) { return static_cast<size_t>(uniform() * static_cast<double>(bound)); }
  bool bernoulli(double probability) { return uniform() < probability; }

  template <class T>
  void shuffle(std::vector<T>& values) {
    for (size_t size = values.size(); size > 1; --size) std::swap(values[size - 1], values[uniform_index(size)]);
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace cxrsev
