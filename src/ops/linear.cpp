// Implements the linear and MLP operators: CPU kernels with packed weights, or ATen.
#include <ATen/ATen.h>

#include "cxrsev/ops/kernel_trace.hpp"
#include "cxrsev/ops/ops.hpp"
#include "ops/cpu/kernels.hpp"
#include "validation.hpp"

namespace cxrsev::ops {
namespace {

// Returns out_features.
int64_t check_linear_parameters(std::string_view operator_name, const at::Tensor& weight, const at::Tensor& bias,
                                int64_t in_features) {
  check_dim_count(operator_name, "weight", weight, 2);
  check_shape(operator_name, "weight", weight, {weight.size(0), in_features});
  if (bias.defined()) check_shape(operator_name, "bias", bias, {weight.size(0)});
  return weight.size(0);
}

void check_residual(std::string_view operator_name, const std::optional<at::Tensor>& residual, const at::Tensor& x,
                    int64_t out_features) {
  if (residual) check_shape(operator_name, "residual", *residual, cpu::replace_last_size(x, out_features));
}

}  // namespace

at::Tensor linear(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias,
                  const std::optional<at::Tensor>& residual, PackedWeightCache& cache) {
  const int64_t out_features = check_linear_parameters("linear", weight, bias, x.size(-1));
  check_residual("linear", residual, x, out_features);

  const at::Tensor bias_or_zeros = bias.defined() ? bias : at::zeros({out_features}, weight.options());
  if (const auto gemm_dtype = cpu::select_gemm_dtype(x, {x.size(-1), out_features}))
    return cpu::linear(x, {weight, bias_or_zeros, &cache}, residual, *gemm_dtype);

  KernelTrace::record_call(Backend::aten, "linear");
  const at::Tensor y = at::linear(x, weight.to(x.scalar_type()), bias_or_zeros.to(x.scalar_type()));
  return residual ? *residual + y : y;
}

at::Tensor mlp(const at::Tensor& x, const LinearParameters& fc1, const LinearParameters& fc2,
               const std::optional<at::Tensor>& residual) {
  const int64_t hidden_features = check_linear_parameters("mlp", fc1.weight, fc1.bias, x.size(-1));
  const int64_t out_features = check_linear_parameters("mlp", fc2.weight, fc2.bias, hidden_features);
  if (!fc1.bias.defined() || !fc2.bias.defined()) throw Failure("[mlp] fc1.bias and fc2.bias must be defined");
  check_residual("mlp", residual, x, out_features);

  if (const auto gemm_dtype = cpu::select_gemm_dtype(x, {x.size(-1), hidden_features, out_features}))
    return cpu::mlp(x, fc1, fc2, residual, *gemm_dtype);

  KernelTrace::record_call(Backend::aten, "mlp");
  const at::Tensor hidden = at::gelu(ops::linear(x, fc1.weight, fc1.bias, std::nullopt, *fc1.cache));
  return ops::linear(hidden, fc2.weight, fc2.bias, residual, *fc2.cache);
}

}  // namespace cxrsev::ops
