// Implements the operator that adds a branch to the residual stream and normalizes the sum.
#include "ops/gpu/kernels/add_layer_norm.hpp"

#include <ATen/ATen.h>
#include <torch/csrc/autograd/custom_function.h>

#include "cxrsev/ops/fused_ops.hpp"
#include "cxrsev/ops/kernel_trace.hpp"
#include "kernel_check.hpp"
#include "launch.hpp"
#include "ops/validation.hpp"

namespace cxrsev::ops {
namespace gpu {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

int64_t count_layer_norm_threads(int64_t width) {
  return divide_rounding_up(width, AddLayerNormTraits::columns_per_thread * warp_size) * warp_size;
}

// An autograd function cannot take an undefined tensor as an input.
std::optional<at::Tensor> to_optional_input(const at::Tensor& tensor) {
  return tensor.defined() ? std::optional(make_aligned(tensor)) : std::nullopt;
}

struct AddLayerNormFunction : torch::autograd::Function<AddLayerNormFunction> {
  static variable_list forward(AutogradContext* context, const at::Tensor& residual,
                               const std::optional<at::Tensor>& optional_branch,
                               const std::optional<at::Tensor>& optional_branch_bias,
                               const std::optional<at::Tensor>& optional_branch_scale, const at::Tensor& weight,
                               const at::Tensor& bias, double epsilon, at::ScalarType dtype) {
    KernelTrace::record_call(Backend::cuda, "add_layer_norm");
    const at::Tensor branch = optional_branch.value_or(at::Tensor());
    const at::Tensor branch_bias = optional_branch_bias.value_or(at::Tensor());
    const at::Tensor branch_scale = optional_branch_scale.value_or(at::Tensor());
    const int64_t width = residual.size(-1);
    const int64_t row_count = residual.numel() / width;
    const at::Tensor sum = at::empty_like(residual);
    const at::Tensor normalized = at::empty_like(residual, dtype);
    const at::Tensor moments = residual.new_empty({row_count, 2});
    dispatch_half(dtype, [&]<class Half>(Half) {
      launch_kernel(
          sum.device(),
          {divide_rounding_up(row_count, AddLayerNormKernel<Half>::rows_per_pass), 1, count_layer_norm_threads(width)},
          AddLayerNormKernel<Half>{.residual = DataPointer{residual},
                                   .branch = DataPointer{branch},
                                   .branch_bias = DataPointer{branch_bias},
                                   .branch_scale = DataPointer{branch_scale},
                                   .weight = DataPointer{weight},
                                   .bias = DataPointer{bias},
                                   .sum = DataPointer{sum},
                                   .normalized = DataPointer{normalized},
                                   .moments = DataPointer{moments},
                                   .row_count = row_count,
                                   .width = static_cast<int>(width),
                                   .epsilon = static_cast<float>(epsilon)});
    });
    context->save_for_backward(
        {sum, moments, branch_scale.defined() ? branch : at::Tensor(), branch_bias, branch_scale, weight});
    return {sum, normalized};
  }

  static variable_list backward(AutogradContext* context, const variable_list& grad_outputs) {
    KernelTrace::record_call(Backend::cuda, "add_layer_norm_backward");
    const variable_list saved = context->get_saved_variables();
    const at::Tensor& sum = saved[0];
    const at::Tensor& branch_bias = saved[3];
    const at::Tensor& branch_scale = saved[4];
    const at::Tensor grad_sum = make_aligned(grad_outputs[0]);
    const at::Tensor grad_normalized = make_aligned(grad_outputs[1]);
    const int64_t width = sum.size(-1);
    const int64_t row_count = sum.numel() / width;
    const int64_t thread_count = count_layer_norm_threads(width);
    const int rows_per_block = compute_rows_per_block(row_count, thread_count);
    const int64_t block_count = divide_rounding_up(row_count, rows_per_block);
    const at::Tensor grad_residual = at::empty_like(sum);
    const at::Tensor grad_branch = branch_bias.defined() ? at::empty_like(grad_normalized) : at::Tensor();
    const at::Tensor partial_sums = sum.new_empty({block_count, 4 * width});
    dispatch_half(grad_normalized.scalar_type(), [&]<class Half>(Half) {
      launch_kernel(sum.device(), {block_count, 1, thread_count},
                    AddLayerNormBackwardKernel<Half>{.grad_sum = DataPointer{grad_sum},
                                                     .grad_normalized = DataPointer{grad_normalized},
                                                     .sum = DataPointer{sum},
                                                     .moments = DataPointer{saved[1]},
                                                     .branch = DataPointer{saved[2]},
                                                     .branch_bias = DataPointer{branch_bias},
                                                     .branch_scale = DataPointer{branch_scale},
                                                     .weight = DataPointer{saved[5]},
                                                     .grad_residual = DataPointer{grad_residual},
                                                     .grad_branch = DataPointer{grad_branch},
                                                     .partial_sums = DataPointer{partial_sums},
                                                     .row_count = row_count,
                                                     .width = static_cast<int>(width),
                                                     .rows_per_block = rows_per_block});
    });
    variable_list gradients = sum_rows(partial_sums).split(width);
    if (!branch_bias.defined()) gradients[0].reset();
    if (!branch_scale.defined()) gradients[1].reset();
    return {grad_residual, grad_branch, gradients[0], gradients[1], gradients[2], gradients[3], {}, {}};
  }
};

variable_list run_add_layer_norm_kernel(const at::Tensor& residual, const ResidualBranch& branch,
                                        const at::Tensor& weight, const at::Tensor& bias, double epsilon,
                                        at::ScalarType dtype) {
  return AddLayerNormFunction::apply(make_aligned(residual), to_optional_input(branch.output),
                                     to_optional_input(branch.bias), to_optional_input(branch.scale),
                                     make_aligned(weight), make_aligned(bias), epsilon, dtype);
}

variable_list run_aten_add_layer_norm(const at::Tensor& residual, const ResidualBranch& branch,
                                      const at::Tensor& weight, const at::Tensor& bias, double epsilon,
                                      at::ScalarType dtype) {
  const at::Tensor sum = add_branch(residual, branch);
  return {sum, at::layer_norm(sum, weight.sizes(), weight, bias, epsilon).to(dtype)};
}

void check_add_layer_norm_kernel(c10::Device device, at::ScalarType dtype) {
  constexpr int64_t row_count = 7;
  constexpr int64_t width = 136;
  variable_list inputs{create_check_input({row_count, width}, device, at::kFloat, 0),
                       create_check_input({row_count, width}, device, dtype, 1)};
  for (const int seed : {2, 3, 4, 5}) inputs.push_back(create_check_input({width}, device, at::kFloat, seed));
  const auto bind_inputs = [](auto function) {
    return [function](const variable_list& x) {
      return function(x[0], {x[1], x[2], x[3]}, x[4], x[5], 1e-6, x[1].scalar_type());
    };
  };
  compare_with_reference(inputs, bind_inputs(run_add_layer_norm_kernel), bind_inputs(run_aten_add_layer_norm));
}

}  // namespace
}  // namespace gpu

at::Tensor add_branch(const at::Tensor& residual, const ResidualBranch& branch) {
  if (!branch.output.defined()) return residual;
  const at::Tensor biased_output = branch.output + branch.bias;
  return branch.scale.defined() ? at::addcmul(residual, biased_output, branch.scale) : residual + biased_output;
}

NormalizedSum add_layer_norm(const at::Tensor& residual, const ResidualBranch& branch, const at::Tensor& weight,
                             const at::Tensor& bias, double epsilon, at::ScalarType output_dtype) {
  const int64_t width = residual.size(-1);
  check_shape("add_layer_norm", "weight", weight, {width});
  check_shape("add_layer_norm", "bias", bias, {width});
  if (branch.output.defined()) {
    check_shape("add_layer_norm", "branch.output", branch.output, residual.sizes());
    check_shape("add_layer_norm", "branch.bias", branch.bias, {width});
    if (branch.scale.defined()) check_shape("add_layer_norm", "branch.scale", branch.scale, {width});
  }

  const bool uses_kernel =
      width % 4 == 0 && gpu::count_layer_norm_threads(width) <= gpu::AddLayerNormTraits::max_thread_count &&
      gpu::verify_kernel("add_layer_norm", residual.device(), output_dtype, gpu::check_add_layer_norm_kernel);
  if (!uses_kernel) KernelTrace::record_call(Backend::aten, "add_layer_norm");
  const auto run = uses_kernel ? gpu::run_add_layer_norm_kernel : gpu::run_aten_add_layer_norm;
  const std::vector<at::Tensor> outputs =
      run(residual, branch.output.defined() ? branch : ResidualBranch{}, weight, bias, epsilon, output_dtype);
  return {outputs[0], outputs[1]};
}

}  // namespace cxrsev::ops
