// Implements the batch norm operators. batch_norm() has a fused AVX2 kernel; sync_batch_norm() always uses ATen.
#include <ATen/ATen.h>

#include "cxrsev/ops/kernel_trace.hpp"
#include "cxrsev/ops/ops.hpp"
#include "ops/cpu/kernels.hpp"
#include "validation.hpp"

namespace cxrsev::ops {
namespace {

constexpr double batch_norm_momentum = 0.1;

void update_running_statistics(const BatchNormState& state, const at::Tensor& mean,
                               const at::Tensor& unbiased_variance) {
  state.running_mean.lerp_(mean, batch_norm_momentum);
  state.running_var.lerp_(unbiased_variance, batch_norm_momentum);
}

// Returns the sum of `local_values` over all ranks. Every rank's loss depends on that sum, so the backward pass
// all-reduces its gradient too.
at::Tensor all_reduce_with_autograd(const at::Tensor& local_values, const AllReduceFunction& all_reduce) {
  const auto sum_over_ranks = [all_reduce](const at::Tensor& values) {
    const at::Tensor buffer = values.detach().clone(at::MemoryFormat::Contiguous);
    all_reduce(buffer);
    return buffer;
  };
  const at::Tensor global_sum = local_values + (sum_over_ranks(local_values) - local_values.detach());
  if (global_sum.requires_grad()) global_sum.register_hook(sum_over_ranks);
  return global_sum;
}

}  // namespace

at::Tensor batch_norm(const at::Tensor& x, const BatchNormState& state, bool is_training,
                      std::optional<Activation> activation, const std::optional<at::Tensor>& residual) {
  check_batch_norm_arguments("batch_norm", x.sizes(), state, residual);

  if (cpu::supports_avx2_kernels(x) && cpu::supports_fused_activation(activation)) {
    const cpu::ChannelMoments moments =
        is_training ? cpu::compute_channel_moments(x) : cpu::ChannelMoments{state.running_mean, state.running_var};
    if (is_training) {
      const auto pixel_count = static_cast<double>(x.size(0) * x.size(1) * x.size(2));
      update_running_statistics(state, moments.mean, moments.variance * (pixel_count / (pixel_count - 1)));
    }
    return cpu::batch_norm(x, moments, state.epsilon, state.weight, state.bias, residual, activation);
  }

  KernelTrace::record_call(Backend::aten, "batch_norm");
  const at::Tensor y = to_channels_last(at::batch_norm(to_channels_first(x), state.weight, state.bias,
                                                       state.running_mean, state.running_var, is_training,
                                                       batch_norm_momentum, state.epsilon, /*cudnn_enabled=*/true));
  return apply_activation(residual ? y + *residual : y, activation);
}

at::Tensor sync_batch_norm(const at::Tensor& x, const BatchNormState& state, const AllReduceFunction& all_reduce,
                           const at::Tensor& rank_weight, std::optional<Activation> activation,
                           const std::optional<at::Tensor>& residual) {
  check_batch_norm_arguments("sync_batch_norm", x.sizes(), state, residual);

  KernelTrace::record_call(Backend::aten, "sync_batch_norm");
  const auto [local_variance, local_mean] = at::var_mean(x.to(at::kFloat), {0, 1, 2}, /*unbiased=*/false);
  // The raw moments are fp64, because the global variance is a difference of two of them.
  const at::Tensor local_mean_fp64 = local_mean.to(at::kDouble);
  const at::Tensor local_moments =
      at::stack({at::ones_like(local_mean_fp64), local_mean_fp64, local_variance + local_mean_fp64.square()});
  // The three rows are the pixel count, the sum and the sum of squares.
  const auto sums =
      all_reduce_with_autograd(local_moments * (rank_weight * (x.size(0) * x.size(1) * x.size(2))), all_reduce)
          .unbind();
  const at::Tensor mean = sums[1] / sums[0];
  const at::Tensor variance = sums[2] / sums[0] - mean.square();
  update_running_statistics(state, mean.detach().to(at::kFloat),
                            (variance * sums[0] / (sums[0] - 1)).detach().to(at::kFloat));
  const at::Tensor scale = state.weight * (variance + state.epsilon).rsqrt().to(at::kFloat);
  const at::Tensor y = at::addcmul(state.bias, x - mean.to(at::kFloat), scale).to(x.scalar_type());
  return apply_activation(residual ? y + *residual : y, activation);
}

}  // namespace cxrsev::ops
