// Declares the CPU kernels, each with its backward pass. They do not validate their arguments: the operator in src/ops
// checks the shapes, and calls a kernel only if its predicate holds. See ops.hpp for the shapes and the semantics.
//
// Matrix products take fp32, bf16 or int16 operands and return fp32; other arithmetic is in fp32.
#pragma once

#include <ATen/Context.h>
#include <ATen/core/Tensor.h>

#include <algorithm>
#include <initializer_list>
#include <optional>

#include "cxrsev/ops/cpu_precision.hpp"
#include "cxrsev/ops/kernel_trace.hpp"
#include "cxrsev/ops/ops.hpp"
#include "ops/conv_geometry.hpp"
#include "vector_math.hpp"

namespace cxrsev::ops::cpu {

// Returns true if the AVX2 kernels can run on `device` in `dtype`. Disabling oneDNN with setUserEnabledMkldnn(false)
// disables every kernel.
inline bool supports_avx2_kernels(c10::Device device, at::ScalarType dtype) {
  return device.is_cpu() && at::globalContext().userEnabledMkldnn() && has_avx2() &&
         (dtype == at::kFloat || dtype == at::kBFloat16);
}

// Returns true if the AVX-512 kernels can run: for fp32, and for bf16 if the CPU also has AVX512_BF16.
inline bool supports_avx512_kernels(c10::Device device, at::ScalarType dtype) {
  if (!supports_avx2_kernels(device, dtype) || !has_avx512()) return false;
#ifdef __x86_64__
  if (dtype == at::kBFloat16) return __builtin_cpu_supports("avx512bf16");
#endif
  return true;
}

// Returns the backend on which run_vectorized() runs a kernel.
inline Backend get_vectorized_backend() { return has_avx512() ? Backend::avx512 : Backend::avx2; }

// Returns the dtype in which the kernels multiply `x` by a matrix: its own, or at::kShort under an Int16GemmGuard.
// Returns nothing if no kernel supports matrices whose rows have `row_sizes` elements.
inline std::optional<at::ScalarType> select_gemm_dtype(const at::Tensor& x, std::initializer_list<int64_t> row_sizes) {
  const auto are_multiples_of = [&](int64_t alignment) {
    return std::ranges::all_of(row_sizes, [&](int64_t size) { return size % alignment == 0; });
  };
  if (x.numel() == 0) return std::nullopt;
  if (Int16GemmGuard::is_enabled() && x.scalar_type() == at::kFloat && supports_int16_gemm(x.device()) &&
      are_multiples_of(vec8f_lane_count))
    return at::kShort;
  if (supports_avx512_kernels(x.device(), x.scalar_type()) && are_multiples_of(2)) return x.scalar_type();
  return std::nullopt;
}

inline Backend get_gemm_backend(at::ScalarType gemm_dtype) {
  return gemm_dtype == at::kShort ? Backend::avx2 : Backend::avx512;
}

inline std::optional<at::Tensor> make_contiguous(const std::optional<at::Tensor>& tensor) {
  return tensor ? std::optional(tensor->contiguous()) : std::nullopt;
}

// In these kernels, `gemm_dtype` must come from select_gemm_dtype() for the feature counts or for head_dim.
at::Tensor linear(const at::Tensor& x, const LinearParameters& parameters, const std::optional<at::Tensor>& residual,
                  at::ScalarType gemm_dtype);
at::Tensor mlp(const at::Tensor& x, const LinearParameters& fc1, const LinearParameters& fc2,
               const std::optional<at::Tensor>& residual, at::ScalarType gemm_dtype);
// With a `bias` (slice_count, T, T), head i of the B * head_count heads adds bias[i % slice_count] to its scores, and
// `query_count` must be T.
at::Tensor attention(const at::Tensor& qkv, const std::optional<at::Tensor>& bias, int64_t head_count,
                     int64_t query_count, at::ScalarType gemm_dtype);

// Requires supports_avx2_kernels().
at::Tensor layer_norm(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias, double epsilon,
                      at::ScalarType output_dtype);

// Returns true if the kernels below can run on the feature map `x`, which needs a multiple of 8 channels.
inline bool supports_avx2_kernels(const at::Tensor& x) {
  return supports_avx2_kernels(x.device(), x.scalar_type()) && x.size(3) % vec8f_lane_count == 0;
}

at::Tensor depthwise_conv2d(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias,
                            const ConvGeometry& geometry);

// Returns true if winograd_conv2d() supports this convolution and is faster than ATen's.
bool should_use_winograd(const at::Tensor& x, const at::Tensor& weight, const ConvGeometry& geometry);
at::Tensor winograd_conv2d(const at::Tensor& x, const at::Tensor& weight, const ConvGeometry& geometry,
                           PackedWeightCache& cache);

// The mean and the biased variance of each channel, as fp32 (C).
struct ChannelMoments {
  at::Tensor mean;
  at::Tensor variance;
  bool is_batch_statistics = false;  // if true, the input's gradient includes the terms through the mean and variance
};

ChannelMoments compute_channel_moments(const at::Tensor& x);

// Returns true if batch_norm() can fuse `activation`.
inline bool supports_fused_activation(std::optional<Activation> activation) {
  return !activation || activation == Activation::relu || activation == Activation::silu;
}

// Returns activation((x - mean) / sqrt(variance + epsilon) * weight + bias + residual).
at::Tensor batch_norm(const at::Tensor& x, const ChannelMoments& moments, double epsilon, const at::Tensor& weight,
                      const at::Tensor& bias, const std::optional<at::Tensor>& residual,
                      std::optional<Activation> activation);

// Returns batch_norm() with running statistics of a dense convolution of fp32 `x`, as one matrix product with a fused
// epilogue. It has no backward pass.
at::Tensor conv2d_batch_norm(const at::Tensor& x, const at::Tensor& weight, const ConvGeometry& geometry,
                             const BatchNormState& state, std::optional<Activation> activation,
                             const std::optional<at::Tensor>& residual, PackedWeightCache& cache,
                             at::ScalarType gemm_dtype);

}  // namespace cxrsev::ops::cpu
