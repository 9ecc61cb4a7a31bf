// Implements the inner loops of int16 matrix multiplication, on register tiles of 4 rows and up to 24 columns.
#include <array>

#include "cxrsev/core/text.hpp"
#include "quantized_matrix.hpp"

namespace cxrsev::ops::cpu {
namespace {

using Vec8i32 = int32_t __attribute__((vector_size(32)));

constexpr int int16_tile_height = 4;
constexpr int int16_max_tile_panel_count = 3;

// AVX-VNNI fuses the multiplication and the addition, and gives the same sums.
bool has_avx_vnni() {
#ifdef __x86_64__
  static const bool is_supported =
      __builtin_cpu_supports("avxvnni") && get_environment_variable("ATEN_CPU_CAPABILITY") != "avx2";
  return is_supported;
#else
  return false;
#endif
}

using Int16TileSums = std::array<std::array<Vec8i32, int16_max_tile_panel_count>, int16_tile_height>;

// Returns the dot products of 4 rows at `left` with the rows of `panel_count` panels at `right`, over `pair_count`
// pairs, which is a multiple of 4. Both pointers are past the scales.
//
// The loop is assembly because it needs all 16 registers, and compilers then add moves or spills: 12 hold the sums,
// ymm12 and ymm13 the first two panels, ymm14 the broadcast left pair and ymm15 a product. The third panel is a memory
// operand.
template <int panel_count, bool use_vnni>
[[gnu::always_inline]] CXRSEV_AVX2 inline Int16TileSums compute_tile_dot_products(const uint32_t* left,
                                                                                  const uint32_t* right,
                                                                                  int64_t panel_stride,
                                                                                  int64_t pair_count) {
  Int16TileSums sums;
#ifdef __x86_64__
  const uint32_t* third_panel = panel_count > 2 ? right + 2 * panel_stride : right;
  asm(R"(
    .macro accumulate_pairs%= panel, right, sum
      .if (\panel < %c[panel_count]) && %c[use_vnni]
        %{vex%} vpdpwssd \right, %%ymm14, \sum
      .elseif \panel < %c[panel_count]
        vpmaddwd \right, %%ymm14, %%ymm15
        vpaddd %%ymm15, \sum, \sum
      .endif
    .endm
    .macro accumulate_row%= offset, row, sum0, sum1, sum2
      vpbroadcastd \offset+4*\row(%[left]), %%ymm14
      accumulate_pairs%= 0, %%ymm12, \sum0
      accumulate_pairs%= 1, %%ymm13, \sum1
      accumulate_pairs%= 2, \offset(%[third_panel]), \sum2
    .endm
    .irp sum, %0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11
      vpxor \sum, \sum, \sum
    .endr
    .p2align 4
  1:
    .irp offset, 0, 32, 64, 96
      vmovdqu \offset(%[right]), %%ymm12
      .if %c[panel_count] > 1
        vmovdqu \offset(%[right], %[panel_stride], 4), %%ymm13
      .endif
      accumulate_row%= \offset, 0, %0, %1, %2
      accumulate_row%= \offset, 1, %3, %4, %5
      accumulate_row%= \offset, 2, %6, %7, %8
      accumulate_row%= \offset, 3, %9, %10, %11
    .endr
    sub $-128, %[left]
    sub $-128, %[right]
    sub $-128, %[third_panel]
    sub $4, %[pair_count]
    jnz 1b
    .purgem accumulate_row%=
    .purgem accumulate_pairs%=)"
      : "=x"(sums[0][0]), "=x"(sums[0][1]), "=x"(sums[0][2]), "=x"(sums[1][0]), "=x"(sums[1][1]), "=x"(sums[1][2]),
        "=x"(sums[2][0]), "=x"(sums[2][1]), "=x"(sums[2][2]), "=x"(sums[3][0]), "=x"(sums[3][1]), "=x"(sums[3][2]),
        [left] "+&r"(left), [right] "+&r"(right), [third_panel] "+&r"(third_panel), [pair_count] "+&r"(pair_count)
      : [panel_stride] "r"(panel_stride), [panel_count] "i"(panel_count), [use_vnni] "i"(use_vnni ? 1 : 0)
      : "ymm12", "ymm13", "ymm14", "ymm15", "cc", "memory");
#else
  __builtin_trap();  // supports_int16_gemm() is false
#endif
  return sums;
}

// `left` points to the scale of the tile's first row, and `right` to its first panel. `product` starts at the tile.
template <int panel_count, bool use_vnni>
[[gnu::always_inline]] CXRSEV_AVX2 inline void multiply_int16_tile(const uint32_t* left, const uint32_t* right,
                                                                   int64_t panel_stride, int64_t pair_count,
                                                                   const MatrixView<float>& product, bool accumulate) {
  const Int16TileSums sums = compute_tile_dot_products<panel_count, use_vnni>(
      left + vec8f_lane_count, right + vec8f_lane_count, panel_stride, pair_count);
#pragma GCC unroll 4
  for (int i = 0; i < int16_tile_height; ++i) {
    if (i == product.row_count) break;
#pragma GCC unroll 3
    for (int j = 0; j < panel_count; ++j) {
      Vec8f right_scales;
      std::memcpy(&right_scales, right + j * panel_stride, sizeof right_scales);
      float* destination = product.row_data(i) + j * vec8f_lane_count;
      const Vec8f values = __builtin_convertvector(sums[i][j], Vec8f) * right_scales;
      const auto left_scale = std::bit_cast<float>(left[i]);
      store_vec8f(destination, values * left_scale + (accumulate ? load_vec8f(destination) : Vec8f{}));
    }
  }
}

// Multiplies all rows of `left` by `panel_count` panels at `right`, which stay in the L1 cache meanwhile.
template <int panel_count, bool use_vnni>
CXRSEV_AVX2 void multiply_int16_panels(const QuantizedView& left, const uint32_t* right,
                                       const MatrixView<float> product, bool accumulate) {
  constexpr int64_t words_per_line = cache_line_bytes / sizeof(uint32_t);
  const int64_t panel_stride = QuantizedView::count_panel_words(left.block_size);
  const int64_t pair_count = round_up(left.column_count, QuantizedView::column_group_size) / 2;
  const int64_t row_count = left.row_count;
  // Each tile prefetches its fraction of the next panels.
  const uint32_t* prefetch_address = right + panel_count * panel_stride;
  const int64_t prefetch_line_count =
      ceil_div(panel_count * panel_stride * int16_tile_height, row_count * words_per_line);
  const uint32_t* left_panel = left.data;
  for (int64_t row = 0; row < row_count; row += int16_tile_height) {
    for (int64_t i = 0; i < prefetch_line_count; ++i, prefetch_address += words_per_line)
      __builtin_prefetch(prefetch_address, 0, 2);
    const MatrixView<float> tile{product.row_data(row), row_count - row, 0, product.row_stride};
#pragma GCC unroll 4
    for (int i = 0; i < int16_tile_height; ++i) {
      __builtin_prefetch(tile.row_data(i), 1);
      __builtin_prefetch(tile.row_data(i) + panel_count * vec8f_lane_count - 1, 1);
    }
    const int64_t row_in_panel = row & int16_tile_height;
    multiply_int16_tile<panel_count, use_vnni>(left_panel + row_in_panel, right, panel_stride, pair_count, tile,
                                               accumulate);
    if (row_in_panel > 0) left_panel += panel_stride;
  }
}

template <bool use_vnni>
constexpr std::array int16_kernels_by_panel_count{
    multiply_int16_panels<1, use_vnni>, multiply_int16_panels<2, use_vnni>, multiply_int16_panels<3, use_vnni>};

}  // namespace

void multiply_quantized_block(const QuantizedView& left, const QuantizedView& right, const MatrixView<float>& product,
                              bool accumulate) {
  const auto& kernels = has_avx_vnni() ? int16_kernels_by_panel_count<true> : int16_kernels_by_panel_count<false>;
  const uint32_t* right_panel = right.data;
  for (int64_t column = 0; column < right.row_count;) {
    // Four remaining panels run as two and two, because a tile of one panel is limited by its loads.
    const int64_t remaining_count = (right.row_count - column) / vec8f_lane_count;
    const int64_t panel_count =
        remaining_count == 4 ? 2 : std::min<int64_t>(remaining_count, int16_max_tile_panel_count);
    kernels[panel_count - 1](left, right_panel, product.slice_columns(column, panel_count * vec8f_lane_count),
                             accumulate);
    column += panel_count * vec8f_lane_count;
    right_panel += panel_count * QuantizedView::count_panel_words(right.block_size);
  }
}

}  // namespace cxrsev::ops::cpu
