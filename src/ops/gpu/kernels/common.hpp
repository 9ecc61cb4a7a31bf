// Provides the loads, stores and reductions that kernels share. Every reduction adds in a fixed order.
//
// A kernel is a struct template over a 16-bit type, whose name ends in "Kernel". It derives from KernelTraits, holds
// its arguments as members, and defines `void run(SharedMemory&) const`, which each thread executes.
#pragma once

#ifdef __CUDACC_RTC__
#include "cuda_intrinsics.cuh"
#else
#include "ops/gpu/emulated_intrinsics.hpp"
#endif

namespace cxrsev::ops::gpu {

// A kernel redeclares the members whose defaults do not apply to it.
struct KernelTraits {
  static constexpr int max_thread_count = 256;
  static constexpr int min_resident_block_count = 1;  // on each multiprocessor; limits the registers of a thread
  struct SharedMemory {};
};

template <class T>
constexpr T select_min(T a, T b) {
  return a < b ? a : b;
}

template <class T>
constexpr T divide_rounding_up(T dividend, int divisor) {
  return (dividend + divisor - 1) / divisor;
}

// Loads `size` elements of fp32 or of a 16-bit type. `source` must be aligned to their total size, or to 16 bytes.
template <int size, class T>
Vector<float, size> load_floats(const T* source) {
  if constexpr (sizeof(T) == sizeof(float)) {
    return load_aligned<Vector<float, size>>(source);
  } else {
    const auto pairs = load_aligned<Vector<unsigned, size / 2>>(source);
    Vector<float, size> values;
    CXRSEV_UNROLL
    for (int i = 0; i < size; ++i) values[i] = unpack_pair<T>(pairs[i / 2])[i % 2];
    return values;
  }
}

template <int size, class T>
void store_floats(T* destination, const Vector<float, size>& values) {
  if constexpr (sizeof(T) == sizeof(float)) {
    store_aligned(destination, values);
  } else {
    Vector<unsigned, size / 2> pairs;
    CXRSEV_UNROLL
    for (int i = 0; i < size / 2; ++i) pairs[i] = pack_pair<T>(values[2 * i], values[2 * i + 1]);
    store_aligned(destination, pairs);
  }
}

// Returns the sum of `value` over each aligned group of `lane_count` lanes.
template <int lane_count>
float sum_over_lanes(float value) {
  CXRSEV_UNROLL
  for (int lane_mask = 1; lane_mask < lane_count; lane_mask *= 2) value += shuffle_xor(value, lane_mask);
  return value;
}

template <int size>
using WarpSums = Vector<Vector<float, size>, KernelTraits::max_thread_count / warp_size>;

// Returns the elementwise sum of `values` over the block. Every thread must call it.
template <int size>
Vector<float, size> sum_over_block(Vector<float, size> values, WarpSums<size>& warp_sums) {
  CXRSEV_UNROLL
  for (int i = 0; i < size; ++i) values[i] = sum_over_lanes<warp_size>(values[i]);
  synchronize_block();  // other warps may still read the sums of the previous call
  if (get_thread_index() % warp_size == 0) warp_sums[get_thread_index() / warp_size] = values;
  synchronize_block();
  Vector<float, size> sums{};
  for (int warp = 0; warp < get_block_size() / warp_size; ++warp) {
    CXRSEV_UNROLL
    for (int i = 0; i < size; ++i) sums[i] += warp_sums[warp][i];
  }
  return sums;
}

}  // namespace cxrsev::ops::gpu
