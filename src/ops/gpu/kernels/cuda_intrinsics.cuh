// Implements the intrinsics for NVRTC. ops/gpu/emulated_intrinsics.hpp documents them and implements them for the CPU.
#pragma once

#include "types.hpp"

#define CXRSEV_UNROLL _Pragma("unroll")
#define CXRSEV_PRAGMA(text) _Pragma(#text)
#define CXRSEV_UNROLL_BY(count) CXRSEV_PRAGMA(unroll count)

// The host names a kernel by its C++ type, which has one of these as its template argument.
namespace c10 {
struct BFloat16 {
  static constexpr bool is_bf16 = true;
  unsigned short bits;
};
struct Half {
  static constexpr bool is_bf16 = false;
  unsigned short bits;
};
}  // namespace c10

// Defines the entry point `name` of a kernel type.
#define CXRSEV_DEFINE_ENTRY_POINT(name, Kernel)                                                            \
  extern "C" __global__ void __launch_bounds__(Kernel::max_thread_count, Kernel::min_resident_block_count) \
      name(const __grid_constant__ Kernel kernel) {                                                        \
    extern __shared__ __align__(1024) char shared_memory[];                                                \
    kernel.run(*reinterpret_cast<Kernel::SharedMemory*>(shared_memory));                                   \
  }

namespace cxrsev::ops::gpu {

inline int get_thread_index() { return threadIdx.x; }
inline int get_block_size() { return blockDim.x; }
inline int get_block_x() { return blockIdx.x; }
inline int get_block_y() { return blockIdx.y; }
inline int get_warp_index() { return __shfl_sync(0xffffffff, threadIdx.x / warp_size, 0); }
inline void synchronize_block() { __syncthreads(); }
inline float shuffle_xor(float value, int lane_mask) { return __shfl_xor_sync(0xffffffff, value, lane_mask); }

template <class T>
T load_aligned(const void* source) {
  return *static_cast<const T*>(source);
}

template <class T>
void store_aligned(void* destination, const T& value) {
  *static_cast<T*>(destination) = value;
}

inline float approximate_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

inline float approximate_reciprocal(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

template <class Half>
unsigned pack_pair(float first, float second) {
  unsigned pair;
#if __CUDA_ARCH__ >= 800
  if constexpr (Half::is_bf16) {
    asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(first), "f"(second));
  } else {
    asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(first), "f"(second));
  }
#else
  if constexpr (Half::is_bf16) {
    const auto round_to_nearest_even = [](float x) {
      const unsigned bits = __float_as_uint(x);
      return x != x ? 0x7fffU : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    };
    pair = round_to_nearest_even(first) | round_to_nearest_even(second) << 16;
  } else {
    asm("{.reg .f16 a, b; cvt.rn.f16.f32 a, %1; cvt.rn.f16.f32 b, %2; mov.b32 %0, {a, b};}"
        : "=r"(pair)
        : "f"(first), "f"(second));
  }
#endif
  return pair;
}

template <class Half>
Vector<float, 2> unpack_pair(unsigned pair) {
  Vector<float, 2> values{__uint_as_float(pair << 16), __uint_as_float(pair & 0xffff0000)};
  if constexpr (!Half::is_bf16) {
    asm("{.reg .f16 a, b; mov.b32 {a, b}, %2; cvt.f32.f16 %0, a; cvt.f32.f16 %1, b;}"
        : "=f"(values[0]), "=f"(values[1])
        : "r"(pair));
  }
  return values;
}

}  // namespace cxrsev::ops::gpu

#include "cuda_tile_intrinsics.cuh"
