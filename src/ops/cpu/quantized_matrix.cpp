#include "quantized_matrix.hpp"

#include <array>
#include <cmath>

namespace cxrsev::ops::cpu {
namespace {

using Vec16i16 = int16_t __attribute__((vector_size(32)));
using Tile8x8 = std::array<Vec8f, vec8f_lane_count>;

constexpr int64_t quantized_panel_height = QuantizedView::panel_height;
constexpr int64_t quantized_group_size = QuantizedView::column_group_size;

constexpr float quantized_norm = 32700;
// Sums of squares start at this value. It exceeds all squares that underflow, and keeps the sums normal numbers.
constexpr float min_sum_of_squares = 1e-35F;

// The packing loops read `zero_row` in place of each row beyond the end of a matrix.
constexpr std::array<float, QuantizedView::max_block_size> zero_row{};

[[gnu::always_inline]] CXRSEV_AVX2 inline void transpose_8x8(Tile8x8& tile) {
  Tile8x8 pairs;
  Tile8x8 quads;
#pragma GCC unroll 4
  for (int i = 0; i < 8; i += 2) {
    pairs[i] = __builtin_shufflevector(tile[i], tile[i + 1], 0, 8, 1, 9, 4, 12, 5, 13);
    pairs[i + 1] = __builtin_shufflevector(tile[i], tile[i + 1], 2, 10, 3, 11, 6, 14, 7, 15);
  }
#pragma GCC unroll 4
  for (int i = 0; i < 4; ++i) {
    const int first = i / 2 * 4 + i % 2;
    quads[2 * i] = __builtin_shufflevector(pairs[first], pairs[first + 2], 0, 1, 8, 9, 4, 5, 12, 13);
    quads[2 * i + 1] = __builtin_shufflevector(pairs[first], pairs[first + 2], 2, 3, 10, 11, 6, 7, 14, 15);
  }
#pragma GCC unroll 4
  for (int i = 0; i < 4; ++i) {
    tile[i] = __builtin_shufflevector(quads[i], quads[i + 4], 0, 1, 2, 3, 8, 9, 10, 11);
    tile[i + 4] = __builtin_shufflevector(quads[i], quads[i + 4], 4, 5, 6, 7, 12, 13, 14, 15);
  }
}

// Stores the scales of a panel, and returns their reciprocals.
[[gnu::always_inline]] CXRSEV_AVX2 inline Vec8f store_panel_scales(Vec8f sums_of_squares, uint32_t* panel) {
  Vec8f scales;
#pragma omp simd
  for (int i = 0; i < vec8f_lane_count; ++i) scales[i] = std::sqrt(sums_of_squares[i]) * (1 / quantized_norm);
  std::memcpy(panel, &scales, sizeof scales);
  return 1 / scales;
}

// Returns the bits of 8 words, which hold the rounded low * multiplier and high * multiplier.
[[gnu::always_inline]] CXRSEV_AVX2 inline Vec8f quantize_pairs(Vec8f low, Vec8f high, Vec8f multiplier) {
  constexpr float rounding_bias = 0x1.8p23F;  // leaves the nearest integer in the low mantissa bits
  using Vec8u32 = uint32_t __attribute__((vector_size(32)));
  const auto low_bits = __builtin_bit_cast(Vec16i16, low * multiplier + rounding_bias);
  const auto high_bits =
      __builtin_bit_cast(Vec16i16, __builtin_bit_cast(Vec8u32, high * multiplier + rounding_bias) << 16);
  return __builtin_bit_cast(
      Vec8f, __builtin_shufflevector(low_bits, high_bits, 0, 17, 2, 19, 4, 21, 6, 23, 8, 25, 10, 27, 12, 29, 14, 31));
}

// Quantizes one block of up to 8 rows of `source` into `panel`.
CXRSEV_AVX2 void quantize_row_panel(const MatrixView<float> source, uint32_t* panel) {
  std::array<const float*, quantized_panel_height> rows{};
  Tile8x8 tile;
#pragma GCC unroll 8
  for (int i = 0; i < quantized_panel_height; ++i) {
    rows[i] = i < source.row_count ? source.row_data(i) : zero_row.data();
    tile[i] = Vec8f{} + min_sum_of_squares;
  }
  for (int64_t k = 0; k < source.column_count; k += vec8f_lane_count) {
#pragma GCC unroll 8
    for (int i = 0; i < quantized_panel_height; ++i) tile[i] += load_vec8f(rows[i] + k) * load_vec8f(rows[i] + k);
  }
  transpose_8x8(tile);
  const Vec8f multipliers =
      store_panel_scales(tile[0] + tile[1] + (tile[2] + tile[3]) + (tile[4] + tile[5] + (tile[6] + tile[7])), panel);
  for (int64_t k = 0; k < source.column_count; k += quantized_group_size) {
    const bool has_high_half = k + vec8f_lane_count < source.column_count;
#pragma GCC unroll 8
    for (int i = 0; i < quantized_panel_height; ++i) {
      __builtin_prefetch(rows[i] + k + 2 * quantized_panel_height * source.row_stride, 0, 2);
      tile[i] =
          quantize_pairs(load_vec8f(rows[i] + k), has_high_half ? load_vec8f(rows[i] + k + vec8f_lane_count) : Vec8f{},
                         multipliers[i] - Vec8f{});
    }
    transpose_8x8(tile);
#pragma GCC unroll 8
    for (int i = 0; i < vec8f_lane_count; ++i)
      std::memcpy(panel + QuantizedView::count_panel_words(k + 2L * i), &tile[i], sizeof(Vec8f));
  }
}

void quantize_rows(const MatrixView<float>& source, const QuantizedView& destination) {
  for (int64_t row = 0; row < source.row_count; row += quantized_panel_height) {
    for (int64_t k = 0; k < source.column_count; k += destination.block_size) {
      quantize_row_panel(source.slice_rows(row, quantized_panel_height).slice_columns(k, destination.block_size),
                         destination.get_panel_data(row, k));
    }
  }
}

constexpr int64_t quantized_strip_width = 128;

// Quantizes one block of up to `quantized_strip_width` columns of `source` into consecutive panels.
CXRSEV_AVX2 void quantize_column_strip(const MatrixView<float> source, uint32_t* panels, int64_t panel_stride) {
  const int64_t panel_count = source.column_count / vec8f_lane_count;
  const auto get_row = [&](int64_t k) { return k < source.row_count ? source.row_data(k) : zero_row.data(); };
  std::array<Vec8f, quantized_strip_width / vec8f_lane_count> sums;
  for (int64_t i = 0; i < panel_count; ++i) sums[i] = Vec8f{} + min_sum_of_squares;
  for (int64_t k = 0; k < source.row_count; k += 4) {
    const std::array rows{get_row(k), get_row(k + 1), get_row(k + 2), get_row(k + 3)};
    for (int64_t i = 0; i < panel_count; ++i) {
#pragma GCC unroll 4
      for (const float* row : rows) {
        __builtin_prefetch(row + 8 * source.row_stride + i * vec8f_lane_count);
        sums[i] += load_vec8f(row + i * vec8f_lane_count) * load_vec8f(row + i * vec8f_lane_count);
      }
    }
  }
  std::array<Vec8f, quantized_strip_width / vec8f_lane_count> multipliers;
  for (int64_t i = 0; i < panel_count; ++i) multipliers[i] = store_panel_scales(sums[i], panels + i * panel_stride);
  for (int64_t pair = 0; pair < round_up(source.row_count, quantized_group_size) / 2; pair += 2) {
    const int64_t k = pair / vec8f_lane_count * quantized_group_size + pair % vec8f_lane_count;
    const std::array rows{get_row(k), get_row(k + vec8f_lane_count), get_row(k + 1), get_row(k + 1 + vec8f_lane_count)};
    uint32_t* destination = panels + QuantizedView::count_panel_words(2 * pair);
    for (int64_t i = 0; i < panel_count; ++i, destination += panel_stride) {
#pragma GCC unroll 2
      for (int64_t j = 0; j < 2; ++j) {
        const Vec8f words = quantize_pairs(load_vec8f(rows[2 * j] + i * vec8f_lane_count),
                                           load_vec8f(rows[2 * j + 1] + i * vec8f_lane_count), multipliers[i]);
        std::memcpy(destination + j * vec8f_lane_count, &words, sizeof words);
      }
    }
  }
}

CXRSEV_AVX2 void transpose_with_avx2(const MatrixView<float> source, const MatrixView<float> destination) {
  for (int64_t row = 0; row < source.row_count; row += vec8f_lane_count) {
    for (int64_t column = 0; column < source.column_count; column += vec8f_lane_count) {
      Tile8x8 tile;
#pragma GCC unroll 8
      for (int i = 0; i < vec8f_lane_count; ++i)
        tile[i] = row + i < source.row_count ? load_vec8f(source.row_data(row + i) + column) : Vec8f{};
      transpose_8x8(tile);
#pragma GCC unroll 8
      for (int i = 0; i < vec8f_lane_count; ++i) store_vec8f(destination.row_data(column + i) + row, tile[i]);
    }
  }
}

}  // namespace

PackedMatrix<int16_t>::PackedMatrix(int64_t row_count, int64_t column_count, bool zero_initialize) {
  const int64_t block_size = compute_balanced_tile_size(row_count, QuantizedView::max_block_size, quantized_group_size);
  const int64_t block_stride = ceil_div(column_count, panel_width) * QuantizedView::count_panel_words(block_size);
  storage_ = at::empty({ceil_div(row_count, block_size), block_stride}, at::kInt);
  if (zero_initialize) std::memset(storage_.data_ptr(), 0, storage_.nbytes());
  transposed_ = {static_cast<uint32_t*>(storage_.data_ptr()), column_count, row_count, block_size, block_stride};
}

void PackedMatrix<int16_t>::transpose(const MatrixView<float>& source, const MatrixView<float>& destination) {
  transpose_with_avx2(source, destination);
}

void PackedMatrix<int16_t>::pack(const MatrixView<float>& source, int64_t first_row, int64_t first_column) {
  for (int64_t k = 0; k < source.row_count; k += transposed_.block_size) {
    for (int64_t start = 0; start < source.column_count; start += quantized_strip_width) {
      quantize_column_strip(source.slice_rows(k, transposed_.block_size).slice_columns(start, quantized_strip_width),
                            transposed_.get_panel_data(first_column + start, first_row + k),
                            QuantizedView::count_panel_words(transposed_.block_size));
    }
  }
}

void PackedMatrix<int16_t>::pack_transposed(const MatrixView<float>& source, int64_t first_column) {
  quantize_rows(source, transposed_.slice_rows(first_column, source.row_count));
}

void PackedMatrix<int16_t>::multiply(const MatrixView<float>& left, const MatrixView<float>& product, bool accumulate,
                                     int64_t first_row, int64_t first_column) const {
  constexpr int64_t max_row_count = 192;  // gives a `buffer` of 97 KB
  alignas(cache_line_bytes) std::array<uint32_t, max_row_count / quantized_panel_height *
                                                     QuantizedView::count_panel_words(QuantizedView::max_block_size)>
      buffer;
  const int64_t block_size = transposed_.block_size;
  const int64_t row_step = compute_balanced_tile_size(left.row_count, max_row_count, quantized_panel_height);
  for (int64_t row = 0; row < left.row_count; row += row_step) {
    for (int64_t k = 0; k < left.column_count; k += block_size) {
      const MatrixView<float> block = left.slice_rows(row, row_step).slice_columns(k, block_size);
      const QuantizedView quantized_block{buffer.data(), block.row_count, block.column_count, block_size};
      quantize_rows(block, quantized_block);
      multiply(quantized_block, product.slice_rows(row, row_step), accumulate || k > 0, first_row + k, first_column);
    }
  }
}

void PackedMatrix<int16_t>::multiply(const QuantizedView& left, const MatrixView<float>& product, bool accumulate,
                                     int64_t first_row, int64_t first_column) const {
  const QuantizedView right = transposed_.slice_rows(first_column, product.column_count);
  for (int64_t k = 0; k < left.column_count; k += left.block_size) {
    multiply_quantized_block(left.slice_columns(k, left.block_size),
                             right.slice_columns(first_row + k, left.block_size), product, accumulate || k > 0);
  }
}

}  // namespace cxrsev::ops::cpu
