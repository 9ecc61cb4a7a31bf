// Implements attention on a GPU: deterministic kernels, cuDNN's if determinism is not required, or ops::attention().
#include <ATen/ATen.h>
#include <torch/csrc/autograd/custom_function.h>

#include "cxrsev/ops/fused_ops.hpp"
#include "cxrsev/ops/kernel_trace.hpp"
#include "cxrsev/ops/ops.hpp"
#include "kernel_check.hpp"
#include "launch.hpp"
#include "ops/gpu/kernels/attention.hpp"

namespace cxrsev::ops {
namespace gpu {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

struct AttentionTensors {
  at::Tensor qkv, output, statistics, grad_output, grad_qkv;
};

// `row_count` is the number of tokens whose results the kernel computes.
template <template <class> class Kernel>
void launch_attention_kernel(const AttentionTensors& tensors, int64_t row_count) {
  const at::Tensor& qkv = tensors.qkv;
  const int64_t head_count = tensors.output.size(2) / tile_size;
  dispatch_half(qkv.scalar_type(), [&]<class Half>(Half) {
    launch_kernel(qkv.device(),
                  {divide_rounding_up(row_count, tile_size), qkv.size(0) * head_count, Kernel<Half>::max_thread_count},
                  Kernel<Half>{.arguments = {.qkv = DataPointer{qkv},
                                             .output = DataPointer{tensors.output},
                                             .statistics = static_cast<QueryStatistics*>(tensors.statistics.data_ptr()),
                                             .grad_output = DataPointer{tensors.grad_output},
                                             .grad_qkv = DataPointer{tensors.grad_qkv},
                                             .head_count = static_cast<int>(head_count),
                                             .token_count = static_cast<int>(qkv.size(1)),
                                             .query_count = static_cast<int>(tensors.output.size(1))}});
  });
}

struct FusedAttentionFunction : torch::autograd::Function<FusedAttentionFunction> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& qkv, int64_t head_count, int64_t query_count) {
    KernelTrace::record_call(Backend::cuda, "fused_attention");
    const AttentionTensors tensors{
        .qkv = qkv,
        .output = qkv.new_empty({qkv.size(0), query_count, head_count * tile_size}),
        .statistics = qkv.new_empty(
            {qkv.size(0), head_count, divide_rounding_up(query_count, tile_size), sizeof(QueryStatistics)}, at::kByte)};
    launch_attention_kernel<AttentionForwardKernel>(tensors, query_count);
    context->save_for_backward({qkv, tensors.output, tensors.statistics});
    return tensors.output;
  }

  static variable_list backward(AutogradContext* context, const variable_list& grad_outputs) {
    KernelTrace::record_call(Backend::cuda, "fused_attention_backward");
    const variable_list saved = context->get_saved_variables();
    const AttentionTensors tensors{saved[0], saved[1], saved[2], make_aligned(grad_outputs[0]),
                                   at::empty_like(saved[0])};
    const int64_t token_count = tensors.qkv.size(1);
    const int64_t query_count = tensors.output.size(1);
    if (query_count < token_count) tensors.grad_qkv.zero_();
    launch_attention_kernel<AttentionQueryGradientKernel>(tensors, query_count);
    launch_attention_kernel<AttentionKeyValueGradientKernel>(tensors, token_count);
    return {tensors.grad_qkv, {}, {}};
  }
};

at::Tensor run_attention_kernel(const at::Tensor& qkv, int64_t head_count, int64_t query_count) {
  return FusedAttentionFunction::apply(make_aligned(qkv), head_count, query_count);
}

// LibTorch's deterministic mode applies to the whole process, and makes scaled_dot_product_attention() avoid cuDNN.
// Calling cuDNN directly lets concurrent trials differ.
at::Tensor run_cudnn_attention(const at::Tensor& qkv, int64_t head_count, int64_t /*query_count*/) {
  const std::vector<at::Tensor> projections = qkv.unflatten(2, {3, head_count, -1}).unbind(2);
  return std::get<0>(at::_scaled_dot_product_cudnn_attention(projections[0].transpose(1, 2),
                                                             projections[1].transpose(1, 2),
                                                             projections[2].transpose(1, 2), /*attn_bias=*/{},
                                                             /*compute_log_sumexp=*/qkv.requires_grad()))
      .transpose(1, 2)
      .flatten(2);
}

template <auto run_attention>
void check_attention(c10::Device device, at::ScalarType dtype) {
  // On a GPU, `token_count` exceeds the pipeline's 3 stages times `tile_size`. The emulator is too slow for that.
  const int64_t token_count = device.is_cuda() ? 261 : 5;
  constexpr int64_t head_count = 2;
  compare_with_reference(
      {create_check_input({2, token_count, 3 * head_count * tile_size}, device, dtype, 0)},
      [&](const variable_list& x) { return variable_list{run_attention(x[0], head_count, token_count)}; },
      [&](const variable_list& x) { return variable_list{attention(x[0], head_count, token_count)}; });
}

}  // namespace
}  // namespace gpu

at::Tensor fused_attention(const at::Tensor& qkv, int64_t head_count, int64_t query_count, bool is_deterministic) {
  constexpr int64_t max_block_count_y = 65535;
  const c10::Device device = qkv.device();
  // attention() rejects invalid arguments.
  const bool is_supported = qkv.dim() == 3 && qkv.size(2) == 3 * head_count * gpu::tile_size && query_count >= 1 &&
                            query_count <= qkv.size(1) && qkv.size(0) * head_count <= max_block_count_y &&
                            (device.is_cpu() || gpu::get_compute_capability(device) >= 80);
  if (!is_supported) return attention(qkv, head_count, query_count);

  // With Hopper's wgmma, the deterministic kernels are as fast as cuDNN's. cuDNN has returned NaN for a single query.
  if (!is_deterministic && device.is_cuda() && gpu::get_compute_capability(device) != 90 &&
      query_count == qkv.size(1) && query_count > 1 &&
      gpu::verify_kernel("cuDNN attention", device, qkv.scalar_type(),
                         gpu::check_attention<gpu::run_cudnn_attention>)) {
    KernelTrace::record_call(Backend::aten, "cudnn_attention");
    return gpu::run_cudnn_attention(qkv, head_count, query_count);
  }
  if (gpu::verify_kernel("fused_attention", device, qkv.scalar_type(), gpu::check_attention<gpu::run_attention_kernel>))
    return gpu::run_attention_kernel(qkv, head_count, query_count);
  return attention(qkv, head_count, query_count);
}

}  // namespace cxrsev::ops
