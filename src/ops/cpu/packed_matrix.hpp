// Implements fp32 and bf16 matrix multiplication with oneDNN's BRGEMM microkernel, and the packed layouts that it
// reads.
#pragma once

#include <ATen/native/CPUBlas.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "matrix_view.hpp"
#include "vector_math.hpp"

namespace cxrsev::ops::cpu {

constexpr int64_t avx512_lane_count = 16;

// The microkernel multiplies 32-bit words. A word is one fp32 value, or two bf16 values that are adjacent along the
// reduction dimension (the VNNI layout). A word row is the one or two matrix rows that form a row of words.
template <class T>
constexpr int64_t elements_per_word = sizeof(T) == 2 ? 2 : 1;

using Vec16u32 = uint32_t __attribute__((vector_size(4 * avx512_lane_count)));

// Loads 16 columns of the word row that starts at `source`, with no bounds check.
template <class T>
[[gnu::always_inline]] CXRSEV_AVX512 inline Vec16u32 load_words_unchecked(const T* source, int64_t row_stride) {
  using Vec16u16 = uint16_t __attribute__((vector_size(2 * avx512_lane_count)));
  Vec16u32 words;
  if constexpr (elements_per_word<T> == 1) {
    std::memcpy(&words, source, sizeof words);
  } else {
    Vec16u16 even_row;
    Vec16u16 odd_row;
    std::memcpy(&even_row, source, sizeof even_row);
    std::memcpy(&odd_row, source + row_stride, sizeof odd_row);
    words = __builtin_convertvector(even_row, Vec16u32) | __builtin_convertvector(odd_row, Vec16u32) << 16;
  }
  return words;
}

// Loads 16 columns of the word row at (`row`, `column`). Elements outside `source` are zero.
template <class T>
[[gnu::always_inline]] CXRSEV_AVX512 inline Vec16u32 load_words_zero_padded(const MatrixView<T>& source, int64_t row,
                                                                            int64_t column) {
  if (row + elements_per_word<T> <= source.row_count && column + avx512_lane_count <= source.column_count) [[likely]] {
    // The hardware prefetcher does not follow a stride that crosses pages.
    for (int64_t row_offset = 0; row_offset < elements_per_word<T>; ++row_offset)
      __builtin_prefetch(source.row_data(row + row_offset + 32) + column, 0, 2);
    return load_words_unchecked(source.row_data(row) + column, source.row_stride);
  }
  std::array<T, avx512_lane_count * elements_per_word<T>> edge_buffer{};
  for (int64_t row_offset = 0; row_offset < elements_per_word<T> && row + row_offset < source.row_count; ++row_offset) {
    std::copy_n(source.row_data(row + row_offset) + column, std::min(avx512_lane_count, source.column_count - column),
                &edge_buffer[row_offset * avx512_lane_count]);
  }
  return load_words_unchecked(edge_buffer.data(), avx512_lane_count);
}

// Writes the transpose of `source` to `destination`, and zero-pads each row to a multiple of 16 words.
template <class T>
CXRSEV_AVX512 void transpose_tiled(const MatrixView<T> source, const MatrixView<T> destination) {
  for (int64_t row = 0; row < source.row_count; row += avx512_lane_count * elements_per_word<T>) {
    for (int64_t column = 0; column < source.column_count; column += avx512_lane_count) {
      std::array<Vec16u32, avx512_lane_count> tile;
#pragma GCC unroll 16
      for (int64_t i = 0; i < avx512_lane_count; ++i)
        tile[i] = load_words_zero_padded(source, row + i * elements_per_word<T>, column);
      // Interleaving row i with row i + 8 (a perfect shuffle) four times transposes a 16 x 16 tile.
#pragma GCC unroll 4
      for (int round = 0; round < 4; ++round) {
        const std::array<Vec16u32, avx512_lane_count> previous_tile = tile;
#pragma GCC unroll 8
        for (int64_t i = 0; i < avx512_lane_count / 2; ++i) {
          const Vec16u32& a = previous_tile[i];
          const Vec16u32& b = previous_tile[i + avx512_lane_count / 2];
          tile[2 * i] = __builtin_shufflevector(a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
          tile[2 * i + 1] = __builtin_shufflevector(a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31);
        }
      }
#pragma GCC unroll 16
      for (int64_t i = 0; i < avx512_lane_count; ++i) {
        if (column + i < source.column_count)
          std::memcpy(static_cast<void*>(destination.row_data(column + i) + row), &tile[i], sizeof(Vec16u32));
      }
    }
  }
}

// Returns the number of columns that transpose_tiled() writes for a source of `row_count` rows.
template <class T>
constexpr int64_t compute_transposed_width(int64_t row_count) {
  return round_up(row_count, avx512_lane_count * elements_per_word<T>);
}

// The right operand of a matrix product in the microkernel's layout: panels of 64 columns, each stored as consecutive
// word rows. quantized_matrix.hpp specializes it for int16_t, with the same interface.
template <class T>
class PackedMatrix {
 public:
  using Element = T;  // of the unpacked matrices
  static constexpr int64_t panel_width = 64;
  static constexpr int64_t left_row_alignment = 6;  // the height of the microkernel's register tile
  static constexpr int64_t left_column_alignment = elements_per_word<T>;

  PackedMatrix(int64_t row_count, int64_t column_count, bool zero_initialize = true)
      : k_block_size_(compute_balanced_tile_size(row_count, max_k_block_bytes / sizeof(T), 32)),
        panels_(round_up(column_count, panel_width) / panel_width,
                round_up(row_count, elements_per_word<T>) * panel_width, zero_initialize) {}

  // Returns the number of rows to multiply at a time.
  int64_t get_k_block_size() const { return k_block_size_; }

  // Transposes with the instruction set of this backend.
  template <class U>
  static void transpose(const MatrixView<U>& source, const MatrixView<U>& destination) {
    transpose_tiled(source, destination);
  }

  // A thread must call this after its last multiply().
  static void release_thread_state() { at::native::cpublas::brgemm_release(); }

  // Packs `source` from `first_row`, which must be even, and `first_column`, which must be a multiple of `panel_width`.
  CXRSEV_AVX512 void pack(const MatrixView<T> source, int64_t first_row = 0, int64_t first_column = 0) {
    for (int64_t row = 0; row < source.row_count; row += elements_per_word<T>) {
      for (int64_t panel = 0; panel < source.column_count; panel += panel_width) {
        T* destination = get_panel_data(first_row + row, first_column + panel);
        for (int64_t column = 0; column < std::min(panel_width, source.column_count - panel);
             column += avx512_lane_count) {
          const Vec16u32 words = load_words_zero_padded(source, row, panel + column);
          std::memcpy(static_cast<void*>(destination + column * elements_per_word<T>), &words, sizeof words);
        }
      }
    }
  }

  // Packs the transpose of `source`, whose column count must be even, into the columns from `first_column`, which must
  // be a multiple of `panel_width`.
  void pack_transposed(const MatrixView<T>& source, int64_t first_column = 0) {
    const auto cast_to_words = [](T* data) { return reinterpret_cast<uint32_t*>(data); };
    const MatrixView<uint32_t> words{cast_to_words(source.data), source.row_count,
                                     source.column_count / elements_per_word<T>,
                                     source.row_stride / elements_per_word<T>};
    for (int64_t start = 0; start < source.row_count; start += panel_width) {
      transpose_tiled(words.slice_rows(start, panel_width),
                      {cast_to_words(get_panel_data(0, first_column + start)), 0, 0, panel_width});
    }
  }

  // Multiplies `left`, whose column count must be even, by the submatrix that starts at (`first_row`, `first_column`).
  // Adds the result to `product` if `accumulate`, and overwrites `product` otherwise. `first_column` must be a multiple
  // of `panel_width`.
  void multiply(const MatrixView<T>& left, const MatrixView<float>& product, bool accumulate = false,
                int64_t first_row = 0, int64_t first_column = 0) const {
    for (int64_t start = 0; start < product.column_count; start += panel_width) {
      at::native::cpublas::brgemm(left.row_count, std::min(panel_width, product.column_count - start),
                                  left.column_count, left.row_stride, panel_width, product.row_stride, accumulate,
                                  left.data, get_panel_data(first_row, first_column + start), product.data + start,
                                  /*is_vnni=*/elements_per_word<T> == 2);
    }
  }

 private:
  // One output tile and one K block of both operands fit together in a 1 MB cache.
  static constexpr int64_t max_k_block_bytes = 1536;

  // `column` must be a multiple of `panel_width`.
  T* get_panel_data(int64_t row, int64_t column) const {
    return panels_.row_data(column / panel_width) + row * panel_width;
  }

  int64_t k_block_size_;
  OwnedMatrix<T> panels_;
};

}  // namespace cxrsev::ops::cpu
