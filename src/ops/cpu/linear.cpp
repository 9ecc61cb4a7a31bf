// Implements the linear kernel. It packs the weight once for each optimizer step, and adds the bias and the residual in
// the epilogue of each output tile.
#include <torch/csrc/autograd/custom_function.h>

#include <tuple>

#include "gemm.hpp"
#include "kernels.hpp"

namespace cxrsev::ops::cpu {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

struct LinearFunction : torch::autograd::Function<LinearFunction> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& x, const at::Tensor& weight,
                            const at::Tensor& bias, const std::optional<at::Tensor>& residual, PackedWeightCache& cache,
                            at::ScalarType gemm_dtype, bool needs_input_gradient) {
    KernelTrace::record_call(get_gemm_backend(gemm_dtype), "linear");
    at::Tensor y;
    dispatch_gemm_dtype(gemm_dtype, [&]<class Operand>(Operand) {
      const auto packed_weight = PackedLinearWeight<Operand>::get_or_pack(weight, cache, needs_input_gradient);
      y = compute_linear_output(x, packed_weight->forward.value(), bias, residual);
      context->saved_data["packed_weight"] = c10::IValue::make_capsule(packed_weight);
    });
    context->save_for_backward({x});
    context->saved_data["gemm_dtype"] = gemm_dtype;
    context->saved_data["has_residual"] = residual.has_value();
    return y;
  }

  static variable_list backward(AutogradContext* context, const variable_list& grad_outputs) {
    const at::ScalarType gemm_dtype = context->saved_data["gemm_dtype"].toScalarType();
    KernelTrace::record_call(get_gemm_backend(gemm_dtype), "linear_backward");
    const at::Tensor x = context->get_saved_variables()[0];
    const at::Tensor grad_output = grad_outputs[0].to(x.scalar_type()).contiguous();
    variable_list grad_inputs(7);
    if (context->needs_input_grad(0)) {
      dispatch_gemm_dtype(gemm_dtype, [&]<class Operand>(Operand) {
        grad_inputs[0] = compute_linear_input_gradient(
            grad_output, PackedLinearWeight<Operand>::get_backward_layout(context->saved_data["packed_weight"]),
            x.size(-1));
      });
    }
    std::tie(grad_inputs[1], grad_inputs[2]) = compute_linear_parameter_gradients(x, grad_output, gemm_dtype);
    if (context->saved_data["has_residual"].toBool()) grad_inputs[3] = grad_outputs[0];
    return grad_inputs;
  }
};

}  // namespace

at::Tensor linear(const at::Tensor& x, const LinearParameters& parameters, const std::optional<at::Tensor>& residual,
                  at::ScalarType gemm_dtype) {
  return LinearFunction::apply(x.contiguous(), parameters.weight, parameters.bias, make_contiguous(residual),
                               *parameters.cache, gemm_dtype, at::GradMode::is_enabled() && x.requires_grad());
}

}  // namespace cxrsev::ops::cpu
