// Defines arithmetic helpers for the CPU kernels, written so that the compiler can vectorize them.
#pragma once

#include <ATen/Version.h>
#include <ATen/core/Tensor.h>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <type_traits>

// A function marked CXRSEV_AVX512 may run only if has_avx512() holds, and one marked CXRSEV_AVX2 only if has_avx2()
// holds.
#ifdef __x86_64__
#define CXRSEV_AVX512 [[gnu::target("avx512f,avx512bw,avx512dq,avx512vl,fma")]]
#define CXRSEV_AVX2 [[gnu::target("avx2,fma")]]
#else
#define CXRSEV_AVX512
#define CXRSEV_AVX2
#endif

namespace cxrsev::ops::cpu {

// These predicates follow ATen, so the environment variable ATEN_CPU_CAPABILITY restricts these kernels too.
inline bool has_avx512() {
  static const bool is_supported = at::get_cpu_capability() == "AVX512";
  return is_supported;
}

inline bool has_avx2() {
  static const bool is_supported = has_avx512() || at::get_cpu_capability() == "AVX2";
  return is_supported;
}

template <auto kernel, class... Arguments>
[[gnu::flatten]] CXRSEV_AVX512 auto run_with_avx512(Arguments... arguments) {
  return kernel(arguments...);
}

// Calls `kernel`, which is marked CXRSEV_AVX2. If the CPU has AVX-512, calls a copy that is compiled for it instead.
template <auto kernel, class... Arguments>
auto run_vectorized(Arguments... arguments) {
  return has_avx512() ? run_with_avx512<kernel>(arguments...) : kernel(arguments...);
}

// Calls `function` with a value of the C++ type of `dtype`, which must be fp32 or bf16.
template <class Function>
void dispatch_dtype(at::ScalarType dtype, Function function) {
  if (dtype == at::kFloat) {
    function(float{});
  } else {
    function(at::BFloat16{});
  }
}

constexpr int64_t ceil_div(int64_t numerator, int64_t denominator) {
  return (numerator + denominator - 1) / denominator;
}
constexpr int64_t round_up(int64_t value, int64_t multiple) { return ceil_div(value, multiple) * multiple; }

// Returns the tile size that splits `size` evenly into the fewest tiles of at most `max_tile_size`, rounded up to a
// multiple of `alignment`.
constexpr int64_t compute_balanced_tile_size(int64_t size, int64_t max_tile_size, int64_t alignment) {
  return round_up(ceil_div(size, ceil_div(size, max_tile_size)), alignment);
}

// Returns the shape of `x` with `column_count` as its last size.
inline at::DimVector replace_last_size(const at::Tensor& x, int64_t column_count) {
  at::DimVector shape(x.sizes());
  shape.back() = column_count;
  return shape;
}

// Rounds to nearest even. It omits c10's branch for NaN: the NaNs that arithmetic produces stay NaN without it.
[[gnu::always_inline]] inline void store_from_float(at::BFloat16& destination, float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  destination.x = static_cast<uint16_t>((bits + 0x7FFF + ((bits >> 16) & 1)) >> 16);
}
[[gnu::always_inline]] inline void store_from_float(float& destination, float value) { destination = value; }
[[gnu::always_inline]] inline float load_as_float(const at::BFloat16& source) {
  return std::bit_cast<float>(uint32_t{source.x} << 16);
}
[[gnu::always_inline]] inline float load_as_float(const float& source) { return source; }

// Returns 2^x for x <= 127, with a relative error below 3e-7. The result is at least 2^-80, because products of
// subnormal numbers are slow.
[[gnu::always_inline]] inline float fast_exp2(float x) {
  x = x < -80.0F ? -80.0F : x;
  const float biased_x = x + 0x1.8p23F;  // rounds x to an integer in the low mantissa bits
  const float fraction = x - (biased_x - 0x1.8p23F);
  // NOLINTBEGIN(modernize-use-std-numbers): a minimax fit, whose linear coefficient is close to but not equal to ln 2
  const float exp2_fraction =
      1 + fraction * (0.693146978F +
                      fraction * (0.240222421F + fraction * (0.0555073375F +
                                                             fraction * (0.00967151286F + fraction * 0.00132647271F))));
  // NOLINTEND(modernize-use-std-numbers)
  return exp2_fraction * std::bit_cast<float>((std::bit_cast<uint32_t>(biased_x) + 127) << 23);
}

constexpr int64_t cache_line_bytes = 64;
constexpr int64_t vec8f_lane_count = 8;
using Vec8f = float __attribute__((vector_size(4 * vec8f_lane_count)));

template <class T>
[[gnu::always_inline]] CXRSEV_AVX2 inline Vec8f load_vec8f(const T* source) {
  if constexpr (std::is_same_v<T, float>) {
    Vec8f values;
    std::memcpy(&values, source, sizeof values);
    return values;
  } else {
    using Vec8u16 = uint16_t __attribute__((vector_size(2 * vec8f_lane_count)));

    Vec8u16 bf16_bits;
    std::memcpy(&bf16_bits, source, sizeof bf16_bits);
    return __builtin_bit_cast(
        Vec8f, __builtin_shufflevector(Vec8u16{}, bf16_bits, 0, 8, 0, 9, 0, 10, 0, 11, 0, 12, 0, 13, 0, 14, 0, 15));
  }
}

template <class T>
[[gnu::always_inline]] CXRSEV_AVX2 inline void store_vec8f(T* destination, Vec8f values) {
  if constexpr (std::is_same_v<T, float>) {
    std::memcpy(destination, &values, sizeof values);
  } else {
#pragma omp simd
    for (int i = 0; i < vec8f_lane_count; ++i) store_from_float(destination[i], values[i]);
  }
}

template <class T>
CXRSEV_AVX2 void store_scaled(const float* source, T* destination, int64_t count, float scale) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) store_from_float(destination[i], source[i] * scale);
}

}  // namespace cxrsev::ops::cpu
