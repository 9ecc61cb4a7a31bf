// Implements the layer norm kernel. It writes the dtype of the next matrix product, which saves a cast in the
// forward and in the backward pass.
#include <torch/csrc/autograd/custom_function.h>

#include <cmath>

#include "cxrsev/ops/kernel_trace.hpp"
#include "kernels.hpp"
#include "matrix_view.hpp"

namespace cxrsev::ops::cpu {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

// The parameter gradients are summed over chunks of this many rows. The size is fixed, so the result does not depend on
// the thread count.
constexpr int64_t layer_norm_rows_per_chunk = 64;

struct LayerNormStatistics {
  float mean;
  float inverse_std;
};

template <class T>
CXRSEV_AVX2 LayerNormStatistics layer_norm_forward_kernel(const float* x, const float* weight, const float* bias, T* y,
                                                          int64_t width, float epsilon) {
  float sum = 0;
#pragma omp simd reduction(+ : sum)
  for (int64_t i = 0; i < width; ++i) sum += x[i];
  const float mean = sum / static_cast<float>(width);
  float sum_of_squares = 0;
#pragma omp simd reduction(+ : sum_of_squares)
  for (int64_t i = 0; i < width; ++i) sum_of_squares += (x[i] - mean) * (x[i] - mean);
  const float inverse_std = 1 / std::sqrt(sum_of_squares / static_cast<float>(width) + epsilon);
#pragma omp simd
  for (int64_t i = 0; i < width; ++i) store_from_float(y[i], (x[i] - mean) * inverse_std * weight[i] + bias[i]);
  return {mean, inverse_std};
}

// Writes `grad_input` for one row, and accumulates into `parameter_grads` (2 * width): the gradient of the weight,
// followed by that of the bias.
template <class T>
CXRSEV_AVX2 void layer_norm_backward_kernel(const float* x, LayerNormStatistics statistics, const float* weight,
                                            const T* grad_output, float* grad_input, float* parameter_grads,
                                            int64_t width) {
  float mean_grad = 0;
  float mean_grad_times_normalized = 0;
#pragma omp simd reduction(+ : mean_grad, mean_grad_times_normalized)
  for (int64_t i = 0; i < width; ++i) {
    const float normalized_input = (x[i] - statistics.mean) * statistics.inverse_std;
    const float gradient = load_as_float(grad_output[i]);
    parameter_grads[i] += gradient * normalized_input;
    parameter_grads[width + i] += gradient;
    mean_grad += gradient * weight[i];
    mean_grad_times_normalized += gradient * weight[i] * normalized_input;
  }
  mean_grad /= static_cast<float>(width);
  mean_grad_times_normalized /= static_cast<float>(width);
#pragma omp simd
  for (int64_t i = 0; i < width; ++i) {
    const float normalized_input = (x[i] - statistics.mean) * statistics.inverse_std;
    grad_input[i] =
        (load_as_float(grad_output[i]) * weight[i] - mean_grad - normalized_input * mean_grad_times_normalized) *
        statistics.inverse_std;
  }
}

struct LayerNormFunction : torch::autograd::Function<LayerNormFunction> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& x, const at::Tensor& weight,
                            const at::Tensor& bias, double epsilon, at::ScalarType output_dtype) {
    KernelTrace::record_call(get_vectorized_backend(), "layer_norm");
    const auto input = MatrixView<float>::from_tensor(x);
    at::Tensor y = at::empty(x.sizes(), output_dtype);
    const at::Tensor saved_statistics = at::empty({input.row_count, 2});
    auto* statistics = static_cast<LayerNormStatistics*>(saved_statistics.data_ptr());
    const auto* weight_data = weight.const_data_ptr<float>();
    const auto* bias_data = bias.const_data_ptr<float>();
    dispatch_dtype(output_dtype, [&]<class T>(T) {
      const auto output = MatrixView<T>::from_tensor(y);
      parallel_for_chunks(input.row_count, layer_norm_rows_per_chunk, [&](int64_t first_row, int64_t row_count) {
        for (int64_t row = first_row; row < first_row + row_count; ++row) {
          statistics[row] = run_vectorized<layer_norm_forward_kernel<T>>(input.row_data(row), weight_data, bias_data,
                                                                         output.row_data(row), input.column_count,
                                                                         static_cast<float>(epsilon));
        }
      });
    });
    context->save_for_backward({x, weight, saved_statistics});
    return y;
  }

  static variable_list backward(AutogradContext* context, const variable_list& grad_outputs) {
    KernelTrace::record_call(get_vectorized_backend(), "layer_norm_backward");
    const variable_list saved_tensors = context->get_saved_variables();
    const auto input = MatrixView<float>::from_tensor(saved_tensors[0]);
    const auto* weight_data = saved_tensors[1].const_data_ptr<float>();
    const auto* statistics = static_cast<const LayerNormStatistics*>(saved_tensors[2].const_data_ptr());
    const at::Tensor grad_output = grad_outputs[0].contiguous();
    const at::Tensor grad_input = at::empty_like(saved_tensors[0]);
    const at::Tensor chunk_grads =
        at::zeros({ceil_div(input.row_count, layer_norm_rows_per_chunk), 2 * input.column_count});
    const auto grad_input_matrix = MatrixView<float>::from_tensor(grad_input);
    const auto chunk_grad_matrix = MatrixView<float>::from_tensor(chunk_grads);
    dispatch_dtype(grad_output.scalar_type(), [&]<class T>(T) {
      const auto grad_output_matrix = MatrixView<T>::from_tensor(grad_output);
      parallel_for_chunks(input.row_count, layer_norm_rows_per_chunk, [&](int64_t first_row, int64_t row_count) {
        for (int64_t row = first_row; row < first_row + row_count; ++row) {
          run_vectorized<layer_norm_backward_kernel<T>>(
              input.row_data(row), statistics[row], weight_data, grad_output_matrix.row_data(row),
              grad_input_matrix.row_data(row), chunk_grad_matrix.row_data(first_row / layer_norm_rows_per_chunk),
              input.column_count);
        }
      });
    });
    const variable_list parameter_grads = chunk_grads.sum(0).chunk(2);
    return {grad_input, parameter_grads[0], parameter_grads[1], {}, {}};
  }
};

}  // namespace

at::Tensor layer_norm(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias, double epsilon,
                      at::ScalarType output_dtype) {
  return LayerNormFunction::apply(x.contiguous(), weight, bias, epsilon, output_dtype);
}

}  // namespace cxrsev::ops::cpu
