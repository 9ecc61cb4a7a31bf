#include "launch.hpp"

#include <ATen/ATen.h>

#include "ops/gpu/kernels/column_sum.hpp"

namespace cxrsev::ops::gpu {
namespace {

// Returns the sums of each `rows_per_block` consecutive rows.
template <class T>
at::Tensor sum_row_blocks(const at::Tensor& matrix, int rows_per_block) {
  using Kernel = ColumnSumKernel<T>;
  const int64_t width = matrix.size(1);
  const int64_t block_count = divide_rounding_up(matrix.size(0), rows_per_block);
  at::Tensor sums = at::empty({block_count, width}, matrix.options().dtype(at::kFloat));
  launch_kernel(matrix.device(),
                {block_count, divide_rounding_up(width, Kernel::columns_per_block), Kernel::max_thread_count},
                Kernel{.matrix = DataPointer{matrix},
                       .sums = DataPointer{sums},
                       .row_count = matrix.size(0),
                       .width = static_cast<int>(width),
                       .rows_per_block = rows_per_block});
  return sums;
}

}  // namespace

at::Tensor make_aligned(const at::Tensor& tensor, at::MemoryFormat memory_format) {
  if (!tensor.defined()) return tensor;
  const bool has_layout = memory_format == at::MemoryFormat::Preserve || tensor.is_contiguous(memory_format);
  return has_layout && reinterpret_cast<uintptr_t>(tensor.const_data_ptr()) % 16 == 0 ? tensor
                                                                                      : tensor.clone(memory_format);
}

int compute_rows_per_block(int64_t row_count, int64_t thread_count) {
  // This thread count saturates the memory bandwidth of the largest GPUs. More blocks would only write more partial
  // sums.
  constexpr int total_thread_count = 100 * 1024;
  return 4 * static_cast<int>(divide_rounding_up(row_count * thread_count, 4 * total_thread_count));
}

at::Tensor sum_rows(const at::Tensor& matrix) {
  // A 16-bit matrix has a row for each token, so it is first reduced to partial sums.
  constexpr int tokens_per_block = 512;
  at::Tensor partial_sums = matrix;
  if (matrix.scalar_type() != at::kFloat) {
    dispatch_half(matrix.scalar_type(),
                  [&]<class Half>(Half) { partial_sums = sum_row_blocks<Half>(matrix, tokens_per_block); });
  }
  return sum_row_blocks<float>(partial_sums, static_cast<int>(partial_sums.size(0))).squeeze(0);
}

}  // namespace cxrsev::ops::gpu
