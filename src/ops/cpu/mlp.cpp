// Implements the kernel of a transformer's MLP. The epilogue of the first product applies the exact GELU, x times the
// normal CDF of x, and saves its derivative. The epilogue of the second layer's input gradient multiplies by that.
#include <torch/csrc/autograd/custom_function.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <tuple>

#include "gemm.hpp"
#include "kernels.hpp"

namespace cxrsev::ops::cpu {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

// Returns the normal CDF with an absolute error below 2e-7, from a minimax polynomial for log2 of the tail probability.
[[gnu::always_inline]] inline float fast_normal_cdf(float x) {
  const float magnitude = std::abs(x) < 10.0F ? std::abs(x) : 10.0F;
  float exponent = 8.85838199e-06F;
  exponent = exponent * magnitude - 5.76968307e-05F;
  exponent = exponent * magnitude - 0.000406980823F;
  exponent = exponent * magnitude + 0.00736312595F;
  exponent = exponent * magnitude - 0.0526666075F;
  exponent = exponent * magnitude - 0.459164323F;
  exponent = exponent * magnitude - 1.15110884F;
  const float tail = fast_exp2(exponent * magnitude - 1);
  return x < 0 ? tail : 1 - tail;
}

// `derivative` may be null. The density has its own loop, because both polynomials together exceed AVX2's registers.
template <class T>
CXRSEV_AVX2 void add_bias_and_apply_gelu(const float* sums, const float* bias, T* output, T* derivative,
                                         int64_t count) {
  std::array<float, gemm_tile_column_count> cdf;
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) {
    const float x = sums[i] + bias[i];
    cdf[i] = fast_normal_cdf(x);
    store_from_float(output[i], x * cdf[i]);
  }
  if (derivative == nullptr) return;
  constexpr float peak_density = std::numbers::inv_sqrtpi_v<float> / std::numbers::sqrt2_v<float>;
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) {
    const float x = sums[i] + bias[i];
    store_from_float(derivative[i], cdf[i] + x * peak_density * fast_exp2(-std::numbers::log2e_v<float> / 2 * x * x));
  }
}

template <class T>
CXRSEV_AVX2 void store_products(const float* sums, const T* factors, T* destination, int64_t count) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) store_from_float(destination[i], sums[i] * load_as_float(factors[i]));
}

// Returns the hidden activations and, if `needs_gradient`, the derivative of the GELU.
template <class Operand>
std::pair<at::Tensor, at::Tensor> compute_hidden_activations(const at::Tensor& x, const PackedMatrix<Operand>& weight,
                                                             const at::Tensor& bias, bool needs_gradient) {
  using T = ElementOf<Operand>;
  const at::Tensor hidden = at::empty(replace_last_size(x, bias.size(0)), x.options());
  const at::Tensor derivative = needs_gradient ? at::empty_like(hidden) : at::Tensor();
  const auto hidden_matrix = MatrixView<T>::from_tensor(hidden);
  const auto derivative_matrix = MatrixView<T>::from_tensor(needs_gradient ? derivative : hidden);
  const auto* bias_data = bias.const_data_ptr<float>();
  tiled_gemm(MatrixView<T>::from_tensor(x), weight, hidden_matrix.column_count,
             [&](int64_t row, int64_t column, const float* sums, int64_t count) {
               run_vectorized<add_bias_and_apply_gelu<T>>(
                   sums, bias_data + column, hidden_matrix.row_data(row) + column,
                   needs_gradient ? derivative_matrix.row_data(row) + column : nullptr, count);
             });
  return {hidden, derivative};
}

// Returns the gradient of the GELU's input.
template <class Operand>
at::Tensor compute_preactivation_gradient(const at::Tensor& grad_output, const PackedMatrix<Operand>& weight,
                                          const at::Tensor& derivative) {
  using T = ElementOf<Operand>;
  at::Tensor gradient = at::empty_like(derivative);
  const auto derivative_matrix = MatrixView<T>::from_tensor(derivative);
  const auto gradient_matrix = MatrixView<T>::from_tensor(gradient);
  tiled_gemm(MatrixView<T>::from_tensor(grad_output), weight, gradient_matrix.column_count,
             [&](int64_t row, int64_t column, const float* sums, int64_t count) {
               run_vectorized<store_products<T>>(sums, derivative_matrix.row_data(row) + column,
                                                 gradient_matrix.row_data(row) + column, count);
             });
  return gradient;
}

struct MlpOptions {
  PackedWeightCache* fc1_cache;
  PackedWeightCache* fc2_cache;
  at::ScalarType gemm_dtype;
  bool needs_gradient;
};

struct MlpFunction : torch::autograd::Function<MlpFunction> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& x, const at::Tensor& fc1_weight,
                            const at::Tensor& fc1_bias, const at::Tensor& fc2_weight, const at::Tensor& fc2_bias,
                            const std::optional<at::Tensor>& residual, const MlpOptions& options) {
    KernelTrace::record_call(get_gemm_backend(options.gemm_dtype), "mlp");
    at::Tensor y;
    dispatch_gemm_dtype(options.gemm_dtype, [&]<class Operand>(Operand) {
      const auto packed_fc1_weight =
          PackedLinearWeight<Operand>::get_or_pack(fc1_weight, *options.fc1_cache, options.needs_gradient);
      const auto [hidden, derivative] =
          compute_hidden_activations(x, packed_fc1_weight->forward.value(), fc1_bias, options.needs_gradient);
      const auto packed_fc2_weight =
          PackedLinearWeight<Operand>::get_or_pack(fc2_weight, *options.fc2_cache, options.needs_gradient);
      y = compute_linear_output(hidden, packed_fc2_weight->forward.value(), fc2_bias, residual);
      context->save_for_backward({x, hidden, derivative});
      context->saved_data["packed_fc1_weight"] = c10::IValue::make_capsule(packed_fc1_weight);
      context->saved_data["packed_fc2_weight"] = c10::IValue::make_capsule(packed_fc2_weight);
    });
    context->saved_data["gemm_dtype"] = options.gemm_dtype;
    context->saved_data["has_residual"] = residual.has_value();
    return y;
  }

  static variable_list backward(AutogradContext* context, const variable_list& grad_outputs) {
    const at::ScalarType gemm_dtype = context->saved_data["gemm_dtype"].toScalarType();
    KernelTrace::record_call(get_gemm_backend(gemm_dtype), "mlp_backward");
    const variable_list saved_tensors = context->get_saved_variables();
    const at::Tensor& x = saved_tensors[0];
    const at::Tensor grad_output = grad_outputs[0].to(x.scalar_type()).contiguous();
    variable_list grad_inputs(7);
    std::tie(grad_inputs[3], grad_inputs[4]) =
        compute_linear_parameter_gradients(saved_tensors[1], grad_output, gemm_dtype);
    dispatch_gemm_dtype(gemm_dtype, [&]<class Operand>(Operand) {
      const auto get_weight = [&](const char* key) -> const auto& {
        return PackedLinearWeight<Operand>::get_backward_layout(context->saved_data[key]);
      };
      const at::Tensor gradient =
          compute_preactivation_gradient(grad_output, get_weight("packed_fc2_weight"), saved_tensors[2]);
      grad_inputs[0] = compute_linear_input_gradient(gradient, get_weight("packed_fc1_weight"), x.size(-1));
      std::tie(grad_inputs[1], grad_inputs[2]) = compute_linear_parameter_gradients(x, gradient, gemm_dtype);
    });
    if (context->saved_data["has_residual"].toBool()) grad_inputs[5] = grad_outputs[0];
    return grad_inputs;
  }
};

}  // namespace

at::Tensor mlp(const at::Tensor& x, const LinearParameters& fc1, const LinearParameters& fc2,
               const std::optional<at::Tensor>& residual, at::ScalarType gemm_dtype) {
  const std::array inputs{x, fc1.weight, fc1.bias, fc2.weight, fc2.bias, residual.value_or(x)};
  const bool needs_gradient = at::GradMode::is_enabled() && std::ranges::any_of(inputs, &at::Tensor::requires_grad);
  return MlpFunction::apply(x.contiguous(), fc1.weight, fc1.bias, fc2.weight, fc2.bias, make_contiguous(residual),
                            MlpOptions{fc1.cache, fc2.cache, gemm_dtype, needs_gradient});
}

}  // namespace cxrsev::ops::cpu
