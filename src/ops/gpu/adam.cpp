// Implements the Adam and AdamW step.
#include "ops/gpu/kernels/adam.hpp"

#include <ATen/ATen.h>

#include "cxrsev/ops/fused_ops.hpp"
#include "cxrsev/ops/kernel_trace.hpp"
#include "kernel_check.hpp"
#include "launch.hpp"

namespace cxrsev::ops {
namespace gpu {
namespace {

template <class Half>
void run_adam_kernel(const AdamState& state, const AdamOptions& options, const HalfWeightCache& cache) {
  using Kernel = AdamKernel<Half>;
  static_assert(sizeof(Kernel) <= 4096);
  const auto expand_beta = [](double beta) {
    return typename Kernel::Beta{static_cast<float>(beta), static_cast<float>(1 - beta),
                                 static_cast<float>(std::log(beta))};
  };
  const at::Tensor learning_rate = state.learning_rate.to(at::kFloat);
  const at::Tensor found_inf = state.found_inf.value_or(at::Tensor());
  const auto weight_decay = static_cast<float>(options.weight_decay);
  Kernel kernel{.learning_rate = DataPointer{learning_rate},
                .step_count = DataPointer{state.step_count},
                .found_inf = DataPointer{found_inf},
                .beta1 = expand_beta(options.beta1),
                .beta2 = expand_beta(options.beta2),
                .epsilon = static_cast<float>(options.epsilon),
                .l2_weight_decay = options.is_weight_decay_decoupled ? 0 : weight_decay,
                .decoupled_weight_decay = options.is_weight_decay_decoupled ? weight_decay : 0};
  std::vector<at::Tensor> gradients;  // keeps aligned copies allocated
  int block_count = 0;
  for (size_t i = 0; i < state.parameters.size(); ++i) {
    const at::Tensor& parameter = state.parameters[i];
    gradients.push_back(make_aligned(state.gradients[i], at::MemoryFormat::Preserve));
    kernel.tensors[kernel.tensor_count++] = {.weight = DataPointer{parameter},
                                             .gradient = DataPointer{gradients.back()},
                                             .first_moment = DataPointer{state.first_moments[i]},
                                             .second_moment = DataPointer{state.second_moments[i]},
                                             .half_weight = DataPointer{cache.find(parameter)},
                                             .element_count = parameter.numel(),
                                             .first_block = block_count};
    block_count += static_cast<int>(divide_rounding_up(parameter.numel(), Kernel::elements_per_block));
    if (kernel.tensor_count == Kernel::max_tensor_count || i + 1 == state.parameters.size()) {
      launch_kernel(parameter.device(), {block_count, 1, Kernel::max_thread_count}, kernel);
      kernel.tensor_count = block_count = 0;
    }
  }
}

void run_aten_adam(const AdamState& state, const AdamOptions& options, const HalfWeightCache& cache) {
  const std::vector<at::Tensor> step_counts(state.parameters.size(), state.step_count);
  const auto update = options.is_weight_decay_decoupled ? at::_ops::_fused_adamw__tensor_lr::call
                                                        : at::_ops::_fused_adam__tensor_lr::call;
  update(state.parameters, state.gradients, state.first_moments, state.second_moments, /*max_exp_avg_sqs=*/{},
         step_counts, state.learning_rate, options.beta1, options.beta2, options.weight_decay, options.epsilon,
         /*amsgrad=*/false, /*maximize=*/false, /*grad_scale=*/{}, state.found_inf);
  cache.refresh();
}

void check_adam_kernel(c10::Device device, at::ScalarType dtype) {
  // Returns each tensor that a step changes, for two parameters. The last is a 16-bit copy.
  const auto compute_step = [&](auto run_step, bool is_decoupled) {
    std::array<std::vector<at::Tensor>, 4> lists;
    for (size_t i = 0; i < lists.size(); ++i) {
      for (const int64_t size : {1028, 7}) lists[i].push_back(create_check_input({size}, device, at::kFloat, i).abs());
    }
    HalfWeightCache cache;
    const at::Tensor copy = cache.get_or_cast(lists[0][0], dtype);
    const at::TensorOptions options = lists[0][0].options();
    run_step({lists[0], lists[1], lists[2], lists[3],
              at::full({}, 0.5, options.dtype(device.is_cpu() ? at::kDouble : at::kFloat)), at::full({}, 300, options)},
             {.weight_decay = 0.5, .is_weight_decay_decoupled = is_decoupled}, cache);
    return std::array{at::cat(lists[0]), at::cat(lists[2]), at::cat(lists[3]), copy};
  };
  for (const bool is_decoupled : {false, true}) {
    const auto actual =
        compute_step(dtype == at::kHalf ? run_adam_kernel<c10::Half> : run_adam_kernel<c10::BFloat16>, is_decoupled);
    const auto expected = compute_step(run_aten_adam, is_decoupled);
    require_close("the weight", actual[0], expected[0], 1e-4);
    require_close("the first moment", actual[1], expected[1], 1e-5);
    require_close("the second moment", actual[2], expected[2], 1e-5);
    require_close("the 16-bit weight", actual[3], expected[3], 1e-2);
  }
}

}  // namespace
}  // namespace gpu

void step_adam(const AdamState& state, const AdamOptions& options, const HalfWeightCache& cache) {
  const at::NoGradGuard no_grad;
  // ATen's kernel is equally fast if there is no 16-bit copy to write.
  const std::optional<at::ScalarType> dtype = cache.get_dtype();
  if (dtype && gpu::verify_kernel("adam", state.step_count.device(), *dtype, gpu::check_adam_kernel)) {
    KernelTrace::record_call(Backend::cuda, "adam");
    gpu::dispatch_half(*dtype, [&]<class Half>(Half) { gpu::run_adam_kernel<Half>(state, options, cache); });
    return;
  }
  KernelTrace::record_call(Backend::aten, "adam");
  gpu::run_aten_adam(state, options, cache);
}

}  // namespace cxrsev::ops
