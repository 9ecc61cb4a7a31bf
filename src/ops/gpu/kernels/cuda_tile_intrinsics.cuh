// Implements the asynchronous copies and the tile products for NVRTC. They need compute capability 8.0, so the host
// compiles no kernel that uses them for an older GPU.
#pragma once

#include "types.hpp"

namespace cxrsev::ops::gpu {

inline unsigned get_shared_address(const void* pointer) { return __cvta_generic_to_shared(pointer); }

inline void start_copy(void* shared_destination, const void* source, bool is_in_bounds) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(get_shared_address(shared_destination)),
               "l"(source), "r"(is_in_bounds ? 16 : 0)
               : "memory");
}

inline void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

template <int pending_group_count>
void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(pending_group_count) : "memory");
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");  // wgmma reads through the asynchronous proxy
#endif
}

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

// Keeps the compiler from moving an access to `fragment` across a wgmma fence or wait.
inline void pin_registers(FloatFragment& fragment) {
  CXRSEV_UNROLL
  for (auto& pair : fragment.pairs) asm volatile("" : "+f"(pair[0]), "+f"(pair[1])::"memory");
}

#define CXRSEV_PAIRS(i) "+f"(d[i][0]), "+f"(d[i][1]), "+f"(d[i + 1][0]), "+f"(d[i + 1][1])
#define CXRSEV_WGMMA(type)                                                                                           \
  asm volatile("wgmma.mma_async.sync.aligned.m64n64k16.f32." type "." type                                           \
               " {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19, %20,"    \
               " %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31}, {%32, %33, %34, %35}, %36, %37, 1, 1, %38;" \
               : CXRSEV_PAIRS(0), CXRSEV_PAIRS(2), CXRSEV_PAIRS(4), CXRSEV_PAIRS(6), CXRSEV_PAIRS(8),                \
                 CXRSEV_PAIRS(10), CXRSEV_PAIRS(12), CXRSEV_PAIRS(14)                                                \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(descriptor), "n"(int{accumulates}),                 \
                 "n"(int{operand == Operand::plain}))

// Multiplies columns [16 * step, 16 * step + 16) of `left` with the corresponding rows of the right operand.
template <Operand operand, bool accumulates, class Half>
void start_product_step(FloatFragment& product, const HalfFragment<Half>& left, const SharedTile<Half>& right,
                        int step) {
  // The descriptor selects the 128-byte swizzle, with 1,024 bytes between groups of 8 rows. Its unit is 16 bytes.
  const unsigned address = get_shared_address(&right) / 16 + step * (operand == Operand::plain ? 128 : 2);
  const unsigned long long descriptor = 1ULL << 62 | 64ULL << 32 | (64 << 16 | address);
  auto& d = product.pairs;
  const unsigned* a = left.pairs + 4 * step;
  if constexpr (Half::is_bf16) {
    CXRSEV_WGMMA("bf16");
  } else {
    CXRSEV_WGMMA("f16");
  }
}

template <Operand operand, Destination destination, class Half>
void start_product(FloatFragment& product, HalfFragment<Half>& left, const SharedTile<Half>& right) {
  pin_registers(product);
  CXRSEV_UNROLL
  for (unsigned& pair : left.pairs) asm volatile("" : "+r"(pair)::"memory");
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
  start_product_step<operand, destination == Destination::accumulate>(product, left, right, 0);
  CXRSEV_UNROLL
  for (int step = 1; step < 4; ++step) start_product_step<operand, true>(product, left, right, step);
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

template <int pending_product_count>
void wait_for_product(FloatFragment& product) {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(pending_product_count) : "memory");
  pin_registers(product);
}

#else

#define CXRSEV_LDMATRIX(suffix)                                                             \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" suffix ".shared.b16 {%0, %1, %2, %3}, [%4];" \
               : "=r"(b[0]), "=r"(b[1]), "=r"(b[2]), "=r"(b[3])                             \
               : "r"(get_shared_address(right.values + get_swizzled_offset(row, column))))
#define CXRSEV_MMA(type)                                                     \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                 \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"(d[i][0]), "+f"(d[i][1]), "+f"(d[i + 1][0]), "+f"(d[i + 1][1])   \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[i]), "r"(b[i + 1]))

// Each warp computes its 16 rows synchronously, from 16 x 16 blocks of the right operand.
template <Operand operand, Destination destination, class Half>
void start_product(FloatFragment& product, HalfFragment<Half>& left, const SharedTile<Half>& right) {
  if constexpr (destination == Destination::overwrite) product = {};
  const int lane = threadIdx.x % warp_size;
  CXRSEV_UNROLL
  for (int block = 0; block < 16; ++block) {
    const int inner_index = block / 4 * 16 + lane / 8 % 2 * 8;
    const int outer_index = block % 4 * 16 + lane / 16 * 8;
    const int row = (operand == Operand::plain ? inner_index : outer_index) + lane % 8;
    const int column = operand == Operand::plain ? outer_index : inner_index;
    unsigned b[4];
    if constexpr (operand == Operand::plain) {
      CXRSEV_LDMATRIX(".trans");
    } else {
      CXRSEV_LDMATRIX("");
    }
    const unsigned* a = left.pairs + block / 4 * 4;
    auto* d = product.pairs + block % 4 * 4;
    CXRSEV_UNROLL
    for (int i = 0; i < 4; i += 2) {
      if constexpr (Half::is_bf16) {
        CXRSEV_MMA("bf16");
      } else {
        CXRSEV_MMA("f16");
      }
    }
  }
}

template <int pending_product_count>
void wait_for_product(FloatFragment&) {}

#endif

}  // namespace cxrsev::ops::gpu
