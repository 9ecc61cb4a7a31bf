// Implements the convolution operator: a depthwise, Winograd or linear CPU kernel, or an ATen product or convolution.
#include <ATen/ATen.h>

#include <algorithm>

#include "conv_geometry.hpp"
#include "cxrsev/ops/kernel_trace.hpp"
#include "cxrsev/ops/ops.hpp"
#include "ops/cpu/kernels.hpp"
#include "validation.hpp"

namespace cxrsev::ops {
namespace {

bool is_depthwise(const at::Tensor& x, const at::Tensor& weight) {
  return weight.size(1) == 1 && weight.size(0) == x.size(3);
}

void check_conv_arguments(const at::Tensor& x, const at::Tensor& weight, int64_t stride) {
  check_dim_count("conv2d", "x", x, 4);
  check_dim_count("conv2d", "weight", weight, 4);
  if (!is_depthwise(x, weight))
    check_shape("conv2d", "weight", weight, {weight.size(0), x.size(3), weight.size(2), weight.size(3)});
  if (stride < 1) throw Failure("[conv2d] stride must be positive but is {}", stride);
}

ConvDim compute_conv_dim(int64_t input_size, int64_t kernel_size, int64_t stride, Padding padding) {
  ConvDim dim{.input_size = input_size, .kernel_size = kernel_size, .stride = stride};
  dim.output_size = 1 + (input_size - (padding == Padding::none ? kernel_size : 1)) / stride;
  if (padding == Padding::symmetric) dim.padding_before = kernel_size / 2;
  if (padding == Padding::same) dim.padding_before = dim.compute_padding_after() / 2;
  return dim;
}

at::Tensor subsample_pixels(const at::Tensor& x, int64_t stride) {
  return stride == 1 ? x : ops::avg_pool2d(x, 1, stride);
}

ConvGeometry compute_conv_geometry(const at::Tensor& x, const at::Tensor& weight, int64_t stride, Padding padding) {
  return {compute_conv_dim(x.size(1), weight.size(2), stride, padding),
          compute_conv_dim(x.size(2), weight.size(3), stride, padding)};
}

// Returns the dtype in which the kernels can compute a dense convolution as a matrix product. bf16 uses ATen.
std::optional<at::ScalarType> select_conv_gemm_dtype(const at::Tensor& x, const at::Tensor& weight, int64_t stride) {
  // Inference keeps two cases in fp32. A reduction size up to `max_fp32_reduction_size` causes most of a pretrained
  // ResNet-50's error. A Winograd candidate gets here only in a small batch, and must not change precision with the
  // batch size.
  constexpr int64_t max_fp32_reduction_size = 64;
  const bool is_winograd_candidate = stride == 1 && weight.size(2) * weight.size(3) > 1;
  const bool keeps_fp32 = !at::GradMode::is_enabled() &&
                          (weight.numel() <= max_fp32_reduction_size * weight.size(0) || is_winograd_candidate);
  const Int16GemmGuard int16_guard(Int16GemmGuard::is_enabled() && !keeps_fp32);
  return x.scalar_type() == at::kFloat ? cpu::select_gemm_dtype(x, {x.size(3), weight.size(0)}) : std::nullopt;
}

at::Tensor convolve_with_aten(const at::Tensor& x, const at::Tensor& weight, const ConvGeometry& geometry,
                              PackedWeightCache& cache) {
  KernelTrace::record_call(Backend::aten, "conv2d");
  const auto& [vertical, horizontal] = geometry;
  const at::ScalarType dtype = x.scalar_type();
  const at::Tensor cast_weight =
      cache.get_or_pack_for_inference(weight, "cast", dtype, [&] { return weight.to(dtype); });

  const bool kernel_covers_input = x.size(1) == weight.size(2) && x.size(2) == weight.size(3) &&
                                   x.size(3) == weight.size(1) && vertical.output_size * horizontal.output_size == 1;
  if (kernel_covers_input)
    return at::linear(x.reshape({x.size(0), 1, 1, -1}), to_channels_last(cast_weight).flatten(1));

  // Without AVX-512, oneDNN's backward pass of a 1 x 1 convolution is 25% slower than that of a matrix product.
  if (weight.size(2) * weight.size(3) == 1 && x.is_cpu() && !cpu::supports_avx512_kernels(x.device(), dtype))
    return at::linear(subsample_pixels(x, vertical.stride), cast_weight.flatten(1));

  // at::conv2d pads both edges equally, so any further padding at the end is added here.
  const int64_t extra_row_count = std::max<int64_t>(0, vertical.compute_padding_after() - vertical.padding_before);
  const int64_t extra_column_count =
      std::max<int64_t>(0, horizontal.compute_padding_after() - horizontal.padding_before);
  const at::Tensor padded_input = extra_row_count + extra_column_count > 0
                                      ? at::constant_pad_nd(x, {0, 0, 0, extra_column_count, 0, extra_row_count})
                                      : x;
  return to_channels_last(at::conv2d(to_channels_first(padded_input), cast_weight, {}, vertical.stride,
                                     {vertical.padding_before, horizontal.padding_before},
                                     /*dilation=*/1, /*groups=*/x.size(3) / weight.size(1)));
}

at::Tensor apply_bias_and_activation(const at::Tensor& x, const at::Tensor& bias,
                                     std::optional<Activation> activation) {
  if (!bias.defined()) return apply_activation(x, activation);
  if (!cpu::supports_avx2_kernels(x) || !cpu::supports_fused_activation(activation))
    return apply_activation(x + bias.to(x.scalar_type()), activation);
  // With mean 0, variance 1 and weight 1, the batch norm kernel fuses the bias and the activation into one pass.
  const at::Tensor ones = at::ones_like(bias);
  return cpu::batch_norm(x, {.mean = at::zeros_like(bias), .variance = ones}, /*epsilon=*/0, ones, bias,
                         /*residual=*/{}, activation);
}

}  // namespace

at::Tensor conv2d(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias, int64_t stride,
                  Padding padding, std::optional<Activation> activation, PackedWeightCache& cache) {
  check_conv_arguments(x, weight, stride);
  if (bias.defined()) check_shape("conv2d", "bias", bias, {weight.size(0)});
  const ConvGeometry geometry = compute_conv_geometry(x, weight, stride, padding);

  if (cpu::supports_avx2_kernels(x)) {
    if (is_depthwise(x, weight)) return apply_activation(cpu::depthwise_conv2d(x, weight, bias, geometry), activation);
    if (cpu::should_use_winograd(x, weight, geometry))
      return apply_bias_and_activation(cpu::winograd_conv2d(x, weight, geometry, cache), bias, activation);
  }
  const bool is_pointwise = weight.size(2) * weight.size(3) == 1 && !is_depthwise(x, weight);
  if (const auto gemm_dtype = is_pointwise ? select_conv_gemm_dtype(x, weight, stride) : std::nullopt) {
    const LinearParameters parameters{weight.flatten(1), bias.defined() ? bias : at::zeros({weight.size(0)}), &cache};
    return apply_activation(cpu::linear(subsample_pixels(x, stride), parameters, std::nullopt, *gemm_dtype),
                            activation);
  }
  return apply_bias_and_activation(convolve_with_aten(x, weight, geometry, cache), bias, activation);
}

at::Tensor conv2d_batch_norm(const at::Tensor& x, const at::Tensor& weight, int64_t stride, Padding padding,
                             const BatchNormState& state, std::optional<Activation> activation,
                             const std::optional<at::Tensor>& residual, PackedWeightCache& cache) {
  check_conv_arguments(x, weight, stride);
  const ConvGeometry geometry = compute_conv_geometry(x, weight, stride, padding);
  check_batch_norm_arguments(
      "conv2d_batch_norm", {x.size(0), geometry.vertical.output_size, geometry.horizontal.output_size, weight.size(0)},
      state, residual);

  const bool can_fuse = !at::GradMode::is_enabled() && cpu::supports_avx2_kernels(x) &&
                        cpu::supports_fused_activation(activation) && !is_depthwise(x, weight) &&
                        !cpu::should_use_winograd(x, weight, geometry);
  if (const auto gemm_dtype = can_fuse ? select_conv_gemm_dtype(x, weight, stride) : std::nullopt)
    return cpu::conv2d_batch_norm(x, weight, geometry, state, activation, residual, cache, *gemm_dtype);
  return ops::batch_norm(ops::conv2d(x, weight, {}, stride, padding, std::nullopt, cache), state, /*is_training=*/false,
                         activation, residual);
}

}  // namespace cxrsev::ops
