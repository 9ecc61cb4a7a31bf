// Defines the kernel that sums the rows of a matrix, for the gradients of biases and of other per-channel parameters.
#pragma once

#include "common.hpp"

// NOLINTBEGIN(modernize-avoid-c-arrays)
namespace cxrsev::ops::gpu {

// `T` is float or a 16-bit type. The grid is (blocks of rows, blocks of columns).
template <class T>
struct ColumnSumKernel : KernelTraits {
  static constexpr int columns_per_thread = 16 / sizeof(T);
  static constexpr int threads_per_row = 8;
  static constexpr int columns_per_block = threads_per_row * columns_per_thread;
  static constexpr int rows_per_pass = max_thread_count / threads_per_row;
  using SharedMemory = float[rows_per_pass][columns_per_block];
  const T* matrix;
  float* sums;  // (blocks of rows, width)
  long row_count;
  int width;
  int rows_per_block;

  void run(SharedMemory& thread_sums) const {
    const int thread = get_thread_index();
    const int first_column = get_block_y() * columns_per_block;
    const int column_offset = thread % threads_per_row * columns_per_thread;
    const long first_row = long{get_block_x()} * rows_per_block;
    const int block_row_count = first_column + column_offset < width
                                    ? static_cast<int>(select_min<long>(rows_per_block, row_count - first_row))
                                    : 0;
    Vector<float, columns_per_thread> totals{};
    CXRSEV_UNROLL_BY(8)
    for (int row = thread / threads_per_row; row < block_row_count; row += rows_per_pass) {
      const auto values =
          load_floats<columns_per_thread>(matrix + (first_row + row) * width + first_column + column_offset);
      CXRSEV_UNROLL
      for (int i = 0; i < columns_per_thread; ++i) totals[i] += values[i];
    }
    store_floats(thread_sums[thread / threads_per_row] + column_offset, totals);
    synchronize_block();
    if (thread >= columns_per_block || first_column + thread >= width) return;
    float total = 0;
    for (const auto& row : thread_sums) total += row[thread];
    sums[long{get_block_x()} * width + first_column + thread] = total;
  }
};

}  // namespace cxrsev::ops::gpu
// NOLINTEND(modernize-avoid-c-arrays)
