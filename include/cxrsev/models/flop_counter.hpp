// Counts the operations of one image's forward pass by fvcore's conventions. This header does not include LibTorch.
#pragma once

#include <cstdint>

namespace cxrsev {

struct FlopCounts {
  int64_t conv_linear_macs = 0;  // multiply-adds of convolutions and linear layers
  int64_t attention_macs = 0;    // multiply-adds of q x k and of the attention weights x v
  int64_t norm_flops = 0;

  static constexpr int64_t batch_norm_flops_per_element = 2;
  static constexpr int64_t layer_norm_flops_per_element = 5;

  double gflops() const { return static_cast<double>(conv_linear_macs + attention_macs + norm_flops) / 1e9; }
};

// Accumulates the operations of the layers that run on this thread, from its construction to its destruction. Counters
// cannot be nested.
class FlopCounter {
 public:
  FlopCounter() { active_counter = this; }
  ~FlopCounter() { active_counter = nullptr; }
  FlopCounter(const FlopCounter&) = delete;
  FlopCounter& operator=(const FlopCounter&) = delete;

  static void add(int64_t FlopCounts::* field, int64_t count) {
    if (active_counter != nullptr) active_counter->counts_.*field += count;
  }

  const FlopCounts& counts() const { return counts_; }

 private:
  static inline thread_local FlopCounter* active_counter = nullptr;
  FlopCounts counts_;
};

}  // namespace cxrsev
