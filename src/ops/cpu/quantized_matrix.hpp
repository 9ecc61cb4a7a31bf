// Declares matrix multiplication in int16. AVX2's vpmaddwd computes 16 products, where an fp32 FMA computes 8.
//
// Both operands are quantized in blocks of up to 256 elements along the reduction dimension K. Each block is scaled to
// an L2 norm just below 2^15. No element can then exceed the int16 range, and by the Cauchy-Schwarz inequality no dot
// product can exceed the int32 range. The blocks' dot products are rescaled and summed in fp32. A NaN or an infinity
// makes its block's scale, and so every result that depends on it, non-finite.
#pragma once

#include "packed_matrix.hpp"

namespace cxrsev::ops::cpu {

// A non-owning view of a quantized matrix whose columns run along K. A panel holds one block of 8 rows: their 8 fp32
// scales, then 8 words for each pair of columns. Columns k and k + 8 of each group of 16 form a pair.
struct QuantizedView {
  static constexpr int64_t panel_height = vec8f_lane_count;
  static constexpr int64_t column_group_size = 16;
  static constexpr int64_t max_block_size = 256;

  uint32_t* data = nullptr;
  int64_t row_count = 0;
  int64_t column_count = 0;
  int64_t block_size = 0;    // a multiple of column_group_size
  int64_t block_stride = 0;  // in words

  static constexpr int64_t count_panel_words(int64_t size) { return panel_height * (1 + size / 2); }

  // `row` must be a multiple of `panel_height`, and `column` of `block_size`. So must `start` in the slices.
  uint32_t* get_panel_data(int64_t row, int64_t column) const {
    return data + column / block_size * block_stride + row / panel_height * count_panel_words(block_size);
  }
  QuantizedView slice_rows(int64_t start, int64_t count) const {
    return {get_panel_data(start, 0), std::min(count, row_count - start), column_count, block_size, block_stride};
  }
  QuantizedView slice_columns(int64_t start, int64_t count) const {
    return {get_panel_data(0, start), row_count, std::min(count, column_count - start), block_size, block_stride};
  }
};

// Writes left x transpose(right) to `product`, or adds it if `accumulate`. Both operands are a single block of the same
// block_size, and the row count of `right` is a multiple of 8.
void multiply_quantized_block(const QuantizedView& left, const QuantizedView& right, const MatrixView<float>& product,
                              bool accumulate);

// The right operand of an int16 product, with the interface of the other PackedMatrix types. The column count of every
// fp32 matrix that a method reads or writes must be a multiple of 8, and `first_row` a multiple of get_k_block_size().
template <>
class PackedMatrix<int16_t> {
 public:
  using Element = float;
  static constexpr int64_t panel_width = QuantizedView::panel_height;
  static constexpr int64_t left_row_alignment = QuantizedView::panel_height;
  static constexpr int64_t left_column_alignment = vec8f_lane_count;

  PackedMatrix(int64_t row_count, int64_t column_count, bool zero_initialize = true);

  int64_t get_k_block_size() const { return transposed_.block_size; }
  // Returns the transpose of this matrix as the left operand of a product with a matrix of the same row count.
  const QuantizedView& get_transposed_view() const { return transposed_; }

  // Zero-pads each row of `destination` to a multiple of 8 columns.
  static void transpose(const MatrixView<float>& source, const MatrixView<float>& destination);
  static void release_thread_state() {}

  void pack(const MatrixView<float>& source, int64_t first_row = 0, int64_t first_column = 0);
  void pack_transposed(const MatrixView<float>& source, int64_t first_column = 0);

  // Quantizes `left` first. Each row of the product depends only on the same row of `left`.
  void multiply(const MatrixView<float>& left, const MatrixView<float>& product, bool accumulate = false,
                int64_t first_row = 0, int64_t first_column = 0) const;
  void multiply(const QuantizedView& left, const MatrixView<float>& product, bool accumulate = false,
                int64_t first_row = 0, int64_t first_column = 0) const;

 private:
  QuantizedView transposed_;
  at::Tensor storage_;
};

}  // namespace cxrsev::ops::cpu
