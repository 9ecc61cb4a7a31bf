// Defines the kernels of a residual addition and the layer norm that follows it. A block processes whole rows, and each
// of its threads processes 4 columns. A null `branch` or `branch_scale` is omitted from the computation.
#pragma once

#include "common.hpp"

// NOLINTBEGIN(modernize-avoid-c-arrays)
namespace cxrsev::ops::gpu {

struct AddLayerNormTraits : KernelTraits {
  static constexpr int columns_per_thread = 4;
  using Columns = Vector<float, columns_per_thread>;

  // Returns `default_value` in every column unless `is_present`.
  template <class T>
  static Columns load_columns(bool is_present, const T* source, long index, float default_value = 0) {
    return is_present && source != nullptr ? load_floats<columns_per_thread>(source + index)
                                           : Columns{default_value, default_value, default_value, default_value};
  }
};

// Computes sum = residual + (branch + branch_bias) * branch_scale, and normalized = layer norm of sum.
template <class Half>
struct AddLayerNormKernel : AddLayerNormTraits {
  static constexpr int rows_per_pass = 4;
  using SharedMemory = WarpSums<rows_per_pass>;
  const float* residual;
  const Half* branch;
  const float *branch_bias, *branch_scale, *weight, *bias;
  float* sum;
  Half* normalized;
  float* moments;  // (row_count, 2): the mean and the inverse standard deviation
  long row_count;
  int width;
  float epsilon;

  void run(SharedMemory& warp_sums) const {
    const int column = get_thread_index() * columns_per_thread;
    const bool has_column = column < width;
    const long first_row = long{get_block_x()} * rows_per_pass;
    const float inverse_width = 1.0F / static_cast<float>(width);
    const Columns shifts = load_columns(has_column, branch_bias, column);
    const Columns scales = load_columns(has_column, branch_scale, column, 1);
    Columns x[rows_per_pass];
    Vector<float, rows_per_pass> totals{};
    CXRSEV_UNROLL
    for (int r = 0; r < rows_per_pass; ++r) {
      const long index = select_min(first_row + r, row_count - 1) * width + column;
      x[r] = load_columns(has_column, residual, index);
      const Columns addends = load_columns(has_column, branch, index);
      CXRSEV_UNROLL
      for (int i = 0; i < columns_per_thread; ++i) totals[r] += x[r][i] += (addends[i] + shifts[i]) * scales[i];
    }
    totals = sum_over_block(totals, warp_sums);

    Vector<float, rows_per_pass> squares{};
    CXRSEV_UNROLL
    for (int r = 0; r < rows_per_pass; ++r) {
      if (!has_column || first_row + r >= row_count) continue;
      store_floats(sum + (first_row + r) * width + column, x[r]);
      CXRSEV_UNROLL
      for (int i = 0; i < columns_per_thread; ++i) {
        x[r][i] -= totals[r] * inverse_width;
        squares[r] += x[r][i] * x[r][i];
      }
    }
    const Columns weights = load_columns(has_column, weight, column);
    const Columns biases = load_columns(has_column, bias, column);
    squares = sum_over_block(squares, warp_sums);

    CXRSEV_UNROLL
    for (int r = 0; r < rows_per_pass; ++r) {
      if (!has_column || first_row + r >= row_count) continue;
      const float inverse_std = 1 / sqrtf(squares[r] * inverse_width + epsilon);
      if (column == 0) store_floats<2>(moments + 2 * (first_row + r), {totals[r] * inverse_width, inverse_std});
      CXRSEV_UNROLL
      for (int i = 0; i < columns_per_thread; ++i) x[r][i] = x[r][i] * inverse_std * weights[i] + biases[i];
      store_floats(normalized + (first_row + r) * width + column, x[r]);
    }
  }
};

// `branch` is read only for the gradient of `branch_scale`. `grad_branch` is null if the forward pass had no branch.
template <class Half>
struct AddLayerNormBackwardKernel : AddLayerNormTraits {
  static constexpr int min_resident_block_count = 3;
  static constexpr int rows_per_pass = 2;
  static constexpr int parameter_count = 4;
  using SharedMemory = WarpSums<2 * rows_per_pass>;
  const float* grad_sum;
  const Half* grad_normalized;
  const float *sum, *moments;
  const Half* branch;
  const float *branch_bias, *branch_scale, *weight;
  float* grad_residual;
  Half* grad_branch;
  float* partial_sums;  // (blocks, 4, width): the gradients of branch_bias, branch_scale, weight and bias
  long row_count;
  int width;
  int rows_per_block;  // a multiple of rows_per_pass

  void run(SharedMemory& warp_sums) const {
    const int column = get_thread_index() * columns_per_thread;
    Columns parameter_gradients[parameter_count]{};
    const long end_row = select_min(row_count, (get_block_x() + 1L) * rows_per_block);
    for (long row = long{get_block_x()} * rows_per_block; row < end_row; row += rows_per_pass)
      process_rows(row, column, parameter_gradients, warp_sums);
    if (column >= width) return;
    CXRSEV_UNROLL
    for (int i = 0; i < parameter_count; ++i)
      store_floats(partial_sums + (get_block_x() * parameter_count + i) * width + column, parameter_gradients[i]);
  }

  void process_rows(long first_row, int column, Columns (&parameter_gradients)[parameter_count],
                    SharedMemory& warp_sums) const {
    auto& [grad_branch_bias, grad_branch_scale, grad_weight, grad_bias] = parameter_gradients;
    const Columns weights = load_columns(column < width, weight, column);
    Columns x[rows_per_pass];
    Columns grad_x[rows_per_pass];
    Columns gradients[rows_per_pass];
    Vector<float, 2> row_moments[rows_per_pass];
    CXRSEV_UNROLL
    for (int r = 0; r < rows_per_pass; ++r) {
      const bool is_present = column < width && first_row + r < row_count;
      const long index = (first_row + r) * width + column;
      x[r] = load_columns(is_present, sum, index);
      grad_x[r] = load_columns(is_present, grad_normalized, index);
      gradients[r] = load_columns(is_present, grad_sum, index);
      row_moments[r] = load_floats<2>(moments + 2 * select_min(first_row + r, row_count - 1));
    }
    Vector<float, 2 * rows_per_pass> totals{};  // for each row, the sums of grad_x and of grad_x * x
    CXRSEV_UNROLL
    for (int r = 0; r < rows_per_pass; ++r) {
      CXRSEV_UNROLL
      for (int i = 0; i < columns_per_thread; ++i) {
        x[r][i] = (x[r][i] - row_moments[r][0]) * row_moments[r][1];
        grad_weight[i] += grad_x[r][i] * x[r][i];
        grad_bias[i] += grad_x[r][i];
        totals[2 * r] += grad_x[r][i] *= weights[i];
        totals[2 * r + 1] += grad_x[r][i] * x[r][i];
      }
    }
    totals = sum_over_block(totals, warp_sums);

    const float inverse_width = 1.0F / static_cast<float>(width);
    const Columns shifts = load_columns(column < width && branch != nullptr, branch_bias, column);
    const Columns scales = load_columns(column < width, branch_scale, column, 1);
    CXRSEV_UNROLL
    for (int r = 0; r < rows_per_pass; ++r) {
      if (column >= width || first_row + r >= row_count) continue;
      const long index = (first_row + r) * width + column;
      const Columns addends = load_columns(true, branch, index);
      CXRSEV_UNROLL
      for (int i = 0; i < columns_per_thread; ++i) {
        gradients[r][i] +=
            (grad_x[r][i] - (totals[2 * r] + x[r][i] * totals[2 * r + 1]) * inverse_width) * row_moments[r][1];
        grad_branch_scale[i] += gradients[r][i] * (addends[i] + shifts[i]);
        grad_branch_bias[i] += grad_x[r][i] = gradients[r][i] * scales[i];
      }
      store_floats(grad_residual + index, gradients[r]);
      if (grad_branch != nullptr) store_floats(grad_branch + index, grad_x[r]);
    }
  }
};

}  // namespace cxrsev::ops::gpu
// NOLINTEND(modernize-avoid-c-arrays)
