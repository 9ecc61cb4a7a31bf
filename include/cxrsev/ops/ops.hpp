// Declares the neural network operators. Each validates its arguments, selects a backend, and falls back on ATen. All
// are differentiable unless noted, and throw a Failure if the shapes of their arguments are incompatible.
//
// Activations are fp32, bf16 or fp16; parameters are fp32. Feature maps are channels-last: (B, H, W, C).
//
// Each operator is defined in src/ops/NAME.cpp. A GPU kernel goes in src/ops/cuda/NAME.cpp, which is compiled only with
// CUDA; the operator's file declares and calls it inside `#if CXRSEV_HAS_CUDA`, so no header changes.
#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <functional>
#include <optional>

#include "cxrsev/formats/config/config.hpp"
#include "cxrsev/ops/packed_weight_cache.hpp"

namespace cxrsev::ops {

// Returns x (..., in_features) times the transpose of `weight` (out_features, in_features), plus `bias` if it is
// defined, in the dtype of `x`. With an fp32 `residual` (..., out_features), returns the sum of the two in fp32.
at::Tensor linear(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias,
                  const std::optional<at::Tensor>& residual, PackedWeightCache& cache);

// Normalizes fp32 `x` over its last dimension in fp32, and returns the result as `output_dtype`.
at::Tensor layer_norm(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias, double epsilon,
                      at::ScalarType output_dtype);

struct LinearParameters {
  at::Tensor weight, bias;
  PackedWeightCache* cache = nullptr;
};

// Returns linear(GELU(linear(x, fc1)), fc2, residual), with the exact (erf) GELU. Both biases must be defined.
at::Tensor mlp(const at::Tensor& x, const LinearParameters& fc1, const LinearParameters& fc2,
               const std::optional<at::Tensor>& residual);

// Applies `activation` with ATen on every device, or returns `x` if there is none.
at::Tensor apply_activation(const at::Tensor& x, std::optional<Activation> activation);

// Returns the softmax attention of the first `query_count` tokens to all T tokens. `qkv` is
// (B, T, 3 * head_count * head_dim), and the result is (B, query_count, head_count * head_dim).
at::Tensor attention(const at::Tensor& qkv, int64_t head_count, int64_t query_count);

// Returns the softmax attention of all tokens, with fp32 `bias` (window_count, head_count, T, T) added to the scores.
// Batch entry i of `qkv` uses bias[i % window_count].
at::Tensor window_attention(const at::Tensor& qkv, const at::Tensor& bias);

// Returns the softmax weights of attention(), averaged over the heads, as fp32 (B, T, T) without a gradient.
at::Tensor compute_mean_attention_weights(const at::Tensor& qkv, int64_t head_count);

// Returns the first `token_count` tokens of (B, T, ...).
at::Tensor slice_leading_tokens(const at::Tensor& tokens, int64_t token_count);

// `symmetric` pads each edge by kernel_size / 2. `same` follows TensorFlow: if the total padding is odd, the extra row
// or column goes at the end.
enum class Padding { symmetric, none, same };

// Returns activation(convolution of `x` + `bias`) in the dtype of `x`; `bias` may be undefined. `weight` is
// (out_channels, C, kernel_height, kernel_width), or (C, 1, kernel_height, kernel_width) for a depthwise convolution.
at::Tensor conv2d(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias, int64_t stride,
                  Padding padding, std::optional<Activation> activation, PackedWeightCache& cache);

// The parameters and buffers of a batch norm. Each tensor is (C).
struct BatchNormState {
  at::Tensor weight, bias, running_mean, running_var;
  double epsilon = 1e-5;
};

// Returns activation(normalized `x` + `residual`). If `is_training`, it normalizes by the batch statistics and updates
// the running statistics of `state` in place, with momentum 0.1; otherwise it normalizes by the running statistics.
at::Tensor batch_norm(const at::Tensor& x, const BatchNormState& state, bool is_training,
                      std::optional<Activation> activation, const std::optional<at::Tensor>& residual);

// Returns batch_norm() with running statistics of conv2d() without a bias.
at::Tensor conv2d_batch_norm(const at::Tensor& x, const at::Tensor& weight, int64_t stride, Padding padding,
                             const BatchNormState& state, std::optional<Activation> activation,
                             const std::optional<at::Tensor>& residual, PackedWeightCache& cache);

// Sums a tensor in place over all ranks.
using AllReduceFunction = std::function<void(const at::Tensor&)>;

// Like batch_norm() in training, with the statistics of all ranks' batches. Every rank must call it, and its backward
// pass. The scalar `rank_weight` is 1, or 0 to exclude this rank's batch from the statistics.
at::Tensor sync_batch_norm(const at::Tensor& x, const BatchNormState& state, const AllReduceFunction& all_reduce,
                           const at::Tensor& rank_weight, std::optional<Activation> activation,
                           const std::optional<at::Tensor>& residual);

at::Tensor max_pool2d(const at::Tensor& x, int64_t kernel_size, int64_t stride, int64_t padding = 0);
// The zeros of the padding count toward the average.
at::Tensor avg_pool2d(const at::Tensor& x, int64_t kernel_size, int64_t stride, int64_t padding = 0);
// Returns the mean over H and W as fp32 (B, C).
at::Tensor global_avg_pool2d(const at::Tensor& x);

// These functions return views that convert (B, H, W, C) to ATen's (B, C, H, W), and back.
inline at::Tensor to_channels_first(const at::Tensor& x) { return x.permute({0, 3, 1, 2}); }
inline at::Tensor to_channels_last(const at::Tensor& x) { return x.permute({0, 2, 3, 1}); }

}  // namespace cxrsev::ops
