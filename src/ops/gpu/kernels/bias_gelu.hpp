// Defines the kernels of a bias addition and the GELU that follows it.
#pragma once

#include "common.hpp"

// NOLINTBEGIN(modernize-avoid-c-arrays)
namespace cxrsev::ops::gpu {

struct StandardNormal {
  float density;
  float cumulative_probability;
};

// Uses formula 7.1.26 of Abramowitz and Stegun for erf, which shares its exponential with the density. Its absolute
// error of 1.5e-7 is far below the rounding of a 16-bit result.
inline StandardNormal evaluate_standard_normal(float x) {
  const float exponential = approximate_exp2(-0.72134752F * x * x);
  const float t = approximate_reciprocal(1 + 0.23164189F * fabsf(x));
  const float tail_probability =
      exponential * t * (0.12741480F + t * (-0.14224837F + t * (0.71070687F + t * (-0.72657601F + t * 0.53070271F))));
  return {0.39894228F * exponential, x < 0 ? tail_probability : 1 - tail_probability};
}

// The grid is (blocks of rows, blocks of columns). Each thread processes 8 columns.
struct BiasGeluTraits : KernelTraits {
  static constexpr int max_thread_count = 128;
  static constexpr int columns_per_thread = 8;
  using Columns = Vector<float, columns_per_thread>;

  static int get_column() { return (get_block_y() * get_block_size() + get_thread_index()) * columns_per_thread; }
};

template <class Half>
struct BiasGeluKernel : BiasGeluTraits {
  static constexpr int min_resident_block_count = 8;
  static constexpr int rows_per_pass = 2;
  const Half* x;
  const float* bias;
  Half* output;
  long row_count;
  int width;

  void run(SharedMemory& /*shared_memory*/) const {
    const int column = get_column();
    if (column >= width) return;
    const long first_row = long{get_block_x()} * rows_per_pass;
    const Columns biases = load_floats<columns_per_thread>(bias + column);
    Columns values[rows_per_pass];
    CXRSEV_UNROLL
    for (int r = 0; r < rows_per_pass; ++r)
      values[r] = load_floats<columns_per_thread>(x + select_min(first_row + r, row_count - 1) * width + column);
    CXRSEV_UNROLL
    for (int r = 0; r < rows_per_pass; ++r) {
      CXRSEV_UNROLL
      for (int i = 0; i < columns_per_thread; ++i) {
        values[r][i] += biases[i];
        values[r][i] *= evaluate_standard_normal(values[r][i]).cumulative_probability;
      }
      if (first_row + r < row_count) store_floats(output + (first_row + r) * width + column, values[r]);
    }
  }
};

template <class Half>
struct BiasGeluBackwardKernel : BiasGeluTraits {
  static constexpr int min_resident_block_count = 6;
  static constexpr int rows_per_pass = 4;
  const Half *grad_output, *x;
  const float* bias;
  Half* grad_x;
  float* partial_sums;  // (blocks of rows, width): the gradient of `bias`
  long row_count;
  int width;
  int rows_per_block;  // a multiple of rows_per_pass

  void run(SharedMemory& /*shared_memory*/) const {
    const int column = get_column();
    if (column >= width) return;
    const Columns biases = load_floats<columns_per_thread>(bias + column);
    Columns grad_bias{};
    const long end_row = select_min(row_count, (get_block_x() + 1L) * rows_per_block);
    for (long first_row = long{get_block_x()} * rows_per_block; first_row < end_row; first_row += rows_per_pass) {
      Columns inputs[rows_per_pass];
      Columns gradients[rows_per_pass];
      CXRSEV_UNROLL
      for (int r = 0; r < rows_per_pass; ++r) {
        const long index = select_min(first_row + r, row_count - 1) * width + column;
        inputs[r] = load_floats<columns_per_thread>(x + index);
        gradients[r] = load_floats<columns_per_thread>(grad_output + index);
      }
      CXRSEV_UNROLL
      for (int r = 0; r < rows_per_pass; ++r) {
        const bool is_present = first_row + r < row_count;
        CXRSEV_UNROLL
        for (int i = 0; i < columns_per_thread; ++i) {
          const float input = inputs[r][i] + biases[i];
          const StandardNormal normal = evaluate_standard_normal(input);
          gradients[r][i] *= normal.cumulative_probability + input * normal.density;
          grad_bias[i] += is_present ? gradients[r][i] : 0;
        }
        if (is_present) store_floats(grad_x + (first_row + r) * width + column, gradients[r]);
      }
    }
    store_floats(partial_sums + long{get_block_x()} * width + column, grad_bias);
  }
};

}  // namespace cxrsev::ops::gpu
// NOLINTEND(modernize-avoid-c-arrays)
