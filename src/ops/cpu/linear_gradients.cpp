// Computes the gradients of a linear layer's weight and bias, which are sums over the rows of a batch.
#include "gemm.hpp"

namespace cxrsev::ops::cpu {
namespace {

template <class T>
CXRSEV_AVX512 float simd_reduce_sum(const T* values, int64_t count) {
  float sum = 0;
#pragma omp simd reduction(+ : sum) simdlen(64)
  for (int64_t i = 0; i < count; ++i) sum += load_as_float(values[i]);
  return sum;
}

CXRSEV_AVX2 void accumulate_column_sums(const MatrixView<float> matrix, float* sums) {
  for (int64_t row = 0; row < matrix.row_count; ++row) {
    const float* values = matrix.row_data(row);
#pragma omp simd
    for (int64_t i = 0; i < matrix.column_count; ++i) sums[i] += values[i];
  }
}

// Each overload writes `grad_weight` and `grad_bias`. It sums the bias gradient while it transposes `grad_output`,
// which is then in the cache.
template <class T>
void write_parameter_gradients(T /*operand*/, const MatrixView<T>& input, const MatrixView<T>& grad_output,
                               const MatrixView<float>& grad_weight, float* grad_bias) {
  const int64_t padded_row_count = compute_transposed_width<T>(grad_output.row_count);
  // The row stride is an odd number of cache lines, which avoids cache set conflicts between rows.
  const OwnedMatrix<T> transposed(grad_output.column_count,
                                  padded_row_count | (avx512_lane_count * elements_per_word<T>),
                                  /*zero_initialize=*/false);
  parallel_for_chunks(grad_output.column_count, 64, [&](int64_t start, int64_t count) {
    transpose_tiled(grad_output.slice_columns(start, count), transposed.slice_rows(start, count));
    for (int64_t i = start; i < start + count; ++i)
      grad_bias[i] = simd_reduce_sum(transposed.row_data(i), padded_row_count);
  });
  multiply_into(transposed.slice_columns(0, round_up(grad_output.row_count, elements_per_word<T>)),
                pack_matrix<T>(input), grad_weight);
}

void write_parameter_gradients(int16_t /*operand*/, const MatrixView<float>& input,
                               const MatrixView<float>& grad_output, const MatrixView<float>& grad_weight,
                               float* grad_bias) {
  PackedMatrix<int16_t> quantized(grad_output.row_count, grad_output.column_count, /*zero_initialize=*/false);
  const int64_t block_size = quantized.get_k_block_size();
  const OwnedMatrix<float> block_sums(ceil_div(grad_output.row_count, block_size), grad_output.column_count);
  parallel_for_blocks(grad_output, block_size, 128, [&](const MatrixView<float>& block, int64_t row, int64_t column) {
    quantized.pack(block, row, column);
    accumulate_column_sums(block, block_sums.row_data(row / block_size) + column);
  });
  std::fill_n(grad_bias, grad_output.column_count, 0.0F);
  accumulate_column_sums(block_sums, grad_bias);
  multiply_into(quantized.get_transposed_view(), pack_matrix<int16_t>(input), grad_weight);
}

}  // namespace

std::pair<at::Tensor, at::Tensor> compute_linear_parameter_gradients(const at::Tensor& x, const at::Tensor& grad_output,
                                                                     at::ScalarType gemm_dtype) {
  const int64_t in_features = x.size(-1);
  const int64_t out_features = grad_output.size(-1);
  const int64_t row_count = x.numel() / in_features;
  // From 3 * `max_chunk_size` rows, as in the first stages of a convolutional network, the rows are summed in chunks,
  // whose packed copies stay in the cache. The chunks do not depend on the thread count.
  const int64_t max_chunk_size = std::max<int64_t>(512, 8 * std::min(in_features, out_features));
  const int64_t chunk_count = row_count < 3 * max_chunk_size ? 1 : round_up(ceil_div(row_count, max_chunk_size), 4);
  const int64_t chunk_size = ceil_div(row_count, chunk_count);
  const at::Tensor weight_sums = at::empty({ceil_div(row_count, chunk_size), out_features, in_features});
  const at::Tensor bias_sums = at::empty({weight_sums.size(0), out_features});
  dispatch_gemm_dtype(gemm_dtype, [&]<class Operand>(Operand operand) {
    using View = MatrixView<ElementOf<Operand>>;
    const auto write_chunk = [&](int64_t first_row, int64_t count) {
      const int64_t index = first_row / chunk_size;
      write_parameter_gradients(
          operand, View::from_tensor(x).slice_rows(first_row, count),
          View::from_tensor(grad_output).slice_rows(first_row, count),
          MatrixView<float>::from_tensor(weight_sums).slice_rows(index * out_features, out_features),
          MatrixView<float>::from_tensor(bias_sums).row_data(index));
    };
    if (chunk_count >= count_available_threads()) {
      parallel_for_chunks(row_count, chunk_size, write_chunk);
    } else {
      // The loops within each chunk are parallel instead.
      for (int64_t first_row = 0; first_row < row_count; first_row += chunk_size) write_chunk(first_row, chunk_size);
    }
  });
  if (chunk_count == 1) return {weight_sums.squeeze(0), bias_sums.squeeze(0)};
  return {weight_sums.sum(0), bias_sums.sum(0)};
}

}  // namespace cxrsev::ops::cpu
