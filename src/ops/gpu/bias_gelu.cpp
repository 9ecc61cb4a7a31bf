// Implements the operator that adds a bias and applies GELU.
#include "ops/gpu/kernels/bias_gelu.hpp"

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

LaunchShape compute_bias_gelu_shape(int64_t row_count, int64_t width, int rows_per_block) {
  constexpr int thread_count = BiasGeluTraits::max_thread_count;
  return {divide_rounding_up(row_count, rows_per_block),
          divide_rounding_up(width, thread_count * BiasGeluTraits::columns_per_thread), thread_count};
}

struct BiasGeluFunction : torch::autograd::Function<BiasGeluFunction> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& x, const at::Tensor& bias) {
    KernelTrace::record_call(Backend::cuda, "bias_gelu");
    context->save_for_backward({x, bias});
    const int64_t width = x.size(-1);
    const int64_t row_count = x.numel() / width;
    at::Tensor output = at::empty_like(x);
    dispatch_half(x.scalar_type(), [&]<class Half>(Half) {
      launch_kernel(x.device(), compute_bias_gelu_shape(row_count, width, BiasGeluKernel<Half>::rows_per_pass),
                    BiasGeluKernel<Half>{.x = DataPointer{x},
                                         .bias = DataPointer{bias},
                                         .output = DataPointer{output},
                                         .row_count = row_count,
                                         .width = static_cast<int>(width)});
    });
    return output;
  }

  static variable_list backward(AutogradContext* context, const variable_list& grad_outputs) {
    KernelTrace::record_call(Backend::cuda, "bias_gelu_backward");
    const variable_list saved = context->get_saved_variables();
    const at::Tensor& x = saved[0];
    const at::Tensor grad_output = make_aligned(grad_outputs[0]);
    const int64_t width = x.size(-1);
    const int64_t row_count = x.numel() / width;
    const int rows_per_block = compute_rows_per_block(row_count, width / BiasGeluTraits::columns_per_thread);
    const LaunchShape shape = compute_bias_gelu_shape(row_count, width, rows_per_block);
    const at::Tensor grad_x = at::empty_like(x);
    const at::Tensor partial_sums = saved[1].new_empty({shape.block_count_x, width});
    dispatch_half(x.scalar_type(), [&]<class Half>(Half) {
      launch_kernel(x.device(), shape,
                    BiasGeluBackwardKernel<Half>{.grad_output = DataPointer{grad_output},
                                                 .x = DataPointer{x},
                                                 .bias = DataPointer{saved[1]},
                                                 .grad_x = DataPointer{grad_x},
                                                 .partial_sums = DataPointer{partial_sums},
                                                 .row_count = row_count,
                                                 .width = static_cast<int>(width),
                                                 .rows_per_block = rows_per_block});
    });
    return {grad_x, sum_rows(partial_sums)};
  }
};

at::Tensor run_aten_bias_gelu(const at::Tensor& x, const at::Tensor& bias) {
  return at::gelu(x + bias.to(x.scalar_type()));
}

void check_bias_gelu_kernel(c10::Device device, at::ScalarType dtype) {
  compare_with_reference(
      {create_check_input({7, 1032}, device, dtype, 0), create_check_input({1032}, device, at::kFloat, 1)},
      [](const variable_list& x) { return variable_list{BiasGeluFunction::apply(x[0], x[1])}; },
      [](const variable_list& x) { return variable_list{run_aten_bias_gelu(x[0], x[1])}; });
}

}  // namespace
}  // namespace gpu

at::Tensor bias_gelu(const at::Tensor& x, const at::Tensor& bias) {
  check_shape("bias_gelu", "bias", bias, {x.size(-1)});
  if (x.size(-1) % 8 == 0 && gpu::verify_kernel("bias_gelu", x.device(), x.scalar_type(), gpu::check_bias_gelu_kernel))
    return gpu::BiasGeluFunction::apply(gpu::make_aligned(x), gpu::make_aligned(bias));

  KernelTrace::record_call(Backend::aten, "bias_gelu");
  return gpu::run_aten_bias_gelu(x, bias);
}

}  // namespace cxrsev::ops
