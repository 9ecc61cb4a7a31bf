// Defines the row-major matrices that the CPU kernels read and write.
#pragma once

#include <ATen/ATen.h>

#include <algorithm>
#include <cstring>

#include "parallel.hpp"

namespace cxrsev::ops::cpu {

// A non-owning view of a row-major matrix. `row_stride` is in elements.
template <class T>
struct MatrixView {
  T* data = nullptr;
  int64_t row_count = 0;
  int64_t column_count = 0;
  int64_t row_stride = 0;

  // Views the contiguous tensor `x` with all dimensions but the last flattened into rows.
  static MatrixView from_tensor(const at::Tensor& x) {
    return {static_cast<T*>(x.data_ptr()), x.numel() / x.size(-1), x.size(-1), x.size(-1)};
  }

  T* row_data(int64_t index) const { return data + index * row_stride; }
  // These methods return `count` rows or columns from index `start`, or fewer at the edge of the matrix.
  MatrixView slice_rows(int64_t start, int64_t count) const {
    return {row_data(start), std::min(count, row_count - start), column_count, row_stride};
  }
  MatrixView slice_columns(int64_t start, int64_t count) const {
    return {data + start, row_count, std::min(count, column_count - start), row_stride};
  }
};

template <class T>
class OwnedMatrix : public MatrixView<T> {
 public:
  OwnedMatrix(int64_t height, int64_t width, bool zero_initialize = true)
      : storage_(at::empty({height, width}, c10::CppTypeToScalarType<T>::value)) {
    static_cast<MatrixView<T>&>(*this) = MatrixView<T>::from_tensor(storage_);
    if (zero_initialize) std::memset(storage_.data_ptr(), 0, storage_.nbytes());
  }

 private:
  at::Tensor storage_;
};

// Splits `matrix` into blocks, and calls `function(block, first_row, first_column)` for each, in parallel.
template <class T, class Function>
void parallel_for_blocks(const MatrixView<T>& matrix, int64_t block_height, int64_t block_width, Function function) {
  const int64_t blocks_per_row = ceil_div(matrix.column_count, block_width);
  parallel_for_chunks(ceil_div(matrix.row_count, block_height) * blocks_per_row, 1,
                      [&](int64_t index, int64_t /*count*/) {
                        const int64_t row = index / blocks_per_row * block_height;
                        const int64_t start = index % blocks_per_row * block_width;
                        function(matrix.slice_rows(row, block_height).slice_columns(start, block_width), row, start);
                      });
}

}  // namespace cxrsev::ops::cpu
