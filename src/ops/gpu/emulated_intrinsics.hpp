// Implements, on the emulator, the intrinsics that kernels use. kernels/cuda_intrinsics.cuh implements them for a GPU.
#pragma once

#include <c10/util/BFloat16.h>
#include <c10/util/Half.h>

#include <array>
#include <bit>
#include <cmath>
#include <cstring>

#include "emulator.hpp"
#include "ops/gpu/kernels/types.hpp"

// On a GPU, an array stays in registers only if the loops that index it are unrolled.
#define CXRSEV_UNROLL
#define CXRSEV_UNROLL_BY(count)

namespace cxrsev::ops::gpu {

// On a GPU, the compiler knows that the result is the same in all lanes.
inline int get_warp_index() { return get_thread_index() / warp_size; }

// Returns the `value` of the lane whose index is this lane's XOR `lane_mask`. Every lane of the warp must call it.
template <class T>
T shuffle_xor(T value, int lane_mask) {
  exchange_with_lane(&value, sizeof value, lane_mask);
  return value;
}

// The address of a load or a store must be aligned to alignof(T).
template <class T>
T load_aligned(const void* source) {
  check_alignment(source, alignof(T));
  T value;
  std::memcpy(&value, source, sizeof value);
  return value;
}

template <class T>
void store_aligned(void* destination, const T& value) {
  check_alignment(destination, alignof(T));
  std::memcpy(destination, &value, sizeof value);
}

// On a GPU, these two functions have an error of up to 2 units in the last place, and flush subnormal numbers to 0.
inline float approximate_exp2(float x) { return std::exp2(x); }
inline float approximate_reciprocal(float x) { return 1 / x; }

template <class Half>
unsigned pack_pair(float first, float second) {
  return std::bit_cast<unsigned>(std::array{Half(first), Half(second)});
}

template <class Half>
Vector<float, 2> unpack_pair(unsigned pair) {
  const auto [first, second] = std::bit_cast<std::array<Half, 2>>(pair);
  return {first, second};
}

// Waits until at most `pending_group_count` of this thread's committed groups of copies are incomplete.
template <int pending_group_count>
void wait_for_copies() {
  complete_copies(pending_group_count);
}

// Starts to multiply `left` with `right` or its transpose. Every thread of the warp group must call it, and must not
// access `product` or change `left` before wait_for_product(). The emulation is synchronous.
template <Operand operand, Destination destination, class Half>
void start_product(FloatFragment& product, HalfFragment<Half>& left, const SharedTile<Half>& right) {
  // Four adjacent lanes hold the same two rows.
  const int quad_lane = get_thread_index() % 4;
  std::array<std::array<float, tile_size>, 2> left_rows{};
  for (int lane_mask = 0; lane_mask < 4; ++lane_mask) {
    const HalfFragment<Half> fragment = shuffle_xor(left, lane_mask);
    for (int i = 0; i < 2 * fragment_pair_count; ++i)
      left_rows[i / 2 % 2][i / 4 * 8 + (quad_lane ^ lane_mask) * 2 + i % 2] =
          unpack_pair<Half>(fragment.pairs[i / 2])[i % 2];
  }
  if (destination == Destination::overwrite) product = {};
  for (int i = 0; i < fragment_pair_count; ++i) {
    const int column = i / 2 * 8 + quad_lane * 2 + i % 2;
    for (int k = 0; k < tile_size; ++k) {
      const float value =
          right.values[operand == Operand::plain ? get_swizzled_offset(k, column) : get_swizzled_offset(column, k)];
      for (const int row : {0, 1}) product.pairs[i / 2 * 2 + row][i % 2] += left_rows[row][k] * value;
    }
  }
}

// Waits until at most the latest `pending_product_count` products are incomplete. `product` must be an earlier one.
template <int pending_product_count>
void wait_for_product(FloatFragment& /*product*/) {}

}  // namespace cxrsev::ops::gpu
