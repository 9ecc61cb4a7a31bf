// Declares the operators that are fused for a GPU. Each uses its kernel once that has matched ATen on the device, and
// otherwise falls back on ATen. All but step_adam() are differentiable, and throw a Failure if the shapes of their
// arguments are incompatible. Parameters and the residual stream are fp32; other activations are bf16 or fp16.
#pragma once

#include <ATen/core/Tensor.h>

#include <map>
#include <optional>
#include <vector>

namespace cxrsev::ops {

// Returns true for bf16 and fp16 on a GPU, unless the environment variable CXRSEV_CUDA_KERNELS is 0.
bool prefers_fused_operators(c10::Device device, at::ScalarType dtype);

// While a guard exists, its thread treats the CPU as a GPU, and runs the GPU kernels on a slow emulator. For tests.
class GpuEmulationGuard {
 public:
  GpuEmulationGuard();
  ~GpuEmulationGuard();
  GpuEmulationGuard(const GpuEmulationGuard&) = delete;
  GpuEmulationGuard& operator=(const GpuEmulationGuard&) = delete;

 private:
  bool was_enabled_;
};

// Holds a 16-bit copy of each parameter that mixed_precision_linear() has read, so that a training step casts none.
// A CUDA graph replays no host code, so the cache cannot detect a change: once a copy exists, its parameter may change
// only through step_adam(), or be followed by refresh(). All copies have one dtype. The cache is not thread-safe.
class HalfWeightCache {
 public:
  // The call that creates a copy must not be part of a graph capture.
  at::Tensor get_or_cast(const at::Tensor& parameter, at::ScalarType dtype);
  // Returns an undefined tensor if `parameter` has no copy.
  at::Tensor find(const at::Tensor& parameter) const;
  // Returns nullopt if there is no copy.
  std::optional<at::ScalarType> get_dtype() const;
  void refresh() const;

 private:
  std::map<const c10::TensorImpl*, size_t> indices_;
  std::vector<at::Tensor> parameters_;
  std::vector<at::Tensor> copies_;
};

// Returns x (..., in_features) times the transpose of `weight`, plus `bias` if it is defined, in the dtype of `x`. The
// gradient of `weight` is never rounded to 16 bits. If `cache` is null, each call casts the parameters.
at::Tensor mixed_precision_linear(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias,
                                  HalfWeightCache* cache);

// Returns the exact (erf) GELU of `x` + `bias`.
at::Tensor bias_gelu(const at::Tensor& x, const at::Tensor& bias);

// Computes ops::attention(). Unless `is_deterministic`, the gradient may differ between calls in its last bits.
at::Tensor fused_attention(const at::Tensor& qkv, int64_t head_count, int64_t query_count, bool is_deterministic);

// The value (output + bias) * scale, which has not yet been added to the residual stream. `scale` may be undefined. If
// `output` is undefined, the value is zero.
struct ResidualBranch {
  at::Tensor output, bias, scale;
};

// Returns `residual` + `branch` in fp32, with ATen.
at::Tensor add_branch(const at::Tensor& residual, const ResidualBranch& branch);

struct NormalizedSum {
  at::Tensor sum, normalized;
};

// Returns add_branch(), and its layer norm over the last dimension as `output_dtype`.
NormalizedSum add_layer_norm(const at::Tensor& residual, const ResidualBranch& branch, const at::Tensor& weight,
                             const at::Tensor& bias, double epsilon, at::ScalarType output_dtype);

// The lists have one tensor for each parameter, with its strides. The other tensors are scalars on the same device.
struct AdamState {
  at::TensorList parameters, gradients, first_moments, second_moments;
  at::Tensor learning_rate;
  at::Tensor step_count;                // includes this step
  std::optional<at::Tensor> found_inf;  // if it is not 0, the step is skipped
};

// The defaults are PyTorch's.
struct AdamOptions {
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double weight_decay = 0;
  bool is_weight_decay_decoupled = false;  // true for AdamW
};

// Updates the parameters, their moments and their copies in `cache`, without synchronizing the device.
void step_adam(const AdamState& state, const AdamOptions& options, const HalfWeightCache& cache);

}  // namespace cxrsev::ops
