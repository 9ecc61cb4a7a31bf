// Implements the AVX2 kernel that fuses batch norm, a residual and an activation. The forward and backward passes each
// read the data twice, where ATen's separate operators read it four times.
#include <ATen/ATen.h>
#include <torch/csrc/autograd/custom_function.h>

#include <algorithm>
#include <numbers>

#include "cxrsev/ops/kernel_trace.hpp"
#include "gemm.hpp"
#include "kernels.hpp"
#include "patch_matrix.hpp"

namespace cxrsev::ops::cpu {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

// Calls `function(offset, pixel_count, chunk_sums)` in parallel for chunks of the pixels of `x`, where `offset` is in
// elements and `chunk_sums` is a zeroed (2, C) buffer. Returns the sum of those buffers. The chunks are fixed, so the
// result does not depend on the thread count.
template <class Function>
at::Tensor parallel_sum_pixel_chunks(const at::Tensor& x, Function function) {
  const int64_t channel_count = x.size(3);
  const int64_t pixel_count = x.numel() / channel_count;
  const int64_t chunk_size = std::clamp<int64_t>(pixel_count / 64, 32, 256);
  const at::Tensor sums = at::zeros({round_up(pixel_count, chunk_size) / chunk_size, 2, channel_count});
  auto* sums_data = sums.mutable_data_ptr<float>();
  parallel_for_chunks(pixel_count, chunk_size, [&](int64_t first_pixel, int64_t chunk_pixel_count) {
    function(first_pixel * channel_count, chunk_pixel_count, sums_data + first_pixel / chunk_size * 2 * channel_count);
  });
  return sums.sum(0);
}

template <class Function>
void parallel_for_pixels(const at::Tensor& x, Function function) {
  const int64_t channel_count = x.size(3);
  parallel_for_chunks(
      x.numel() / channel_count, 1 + 16384 / channel_count,
      [&](int64_t first_pixel, int64_t pixel_count) { function(first_pixel * channel_count, pixel_count); });
}

// Accumulates (x - shift) and its square into `sums` (2, C). A `shift` near the channel's mean avoids catastrophic
// cancellation in the variance.
template <class T>
CXRSEV_AVX2 void accumulate_shifted_moments(const T* x, const float* shift, int64_t pixel_count, int64_t channel_count,
                                            float* sums) {
  for (int64_t pixel = 0; pixel < pixel_count; ++pixel, x += channel_count) {
#pragma omp simd
    for (int64_t c = 0; c < channel_count; ++c) {
      const float value = load_as_float(x[c]) - shift[c];
      sums[c] += value;
      sums[channel_count + c] += value * value;
    }
  }
}

[[gnu::always_inline]] inline float fast_sigmoid(float x) {
  return 1 / (1 + fast_exp2(-std::numbers::log2e_v<float> * (x < -80.0F ? -80.0F : x)));
}

// The activations that the kernel can fuse. `x` is the preactivation.
struct FusedIdentity {
  [[gnu::always_inline]] static float forward(float x) { return x; }
  [[gnu::always_inline]] static float backward(float /*x*/, float gradient) { return gradient; }
};

struct FusedRelu {
  [[gnu::always_inline]] static float forward(float x) { return x < 0 ? 0 : x; }
  [[gnu::always_inline]] static float backward(float x, float gradient) { return x > 0 ? gradient : 0; }
};

struct FusedSilu {
  [[gnu::always_inline]] static float forward(float x) { return x * fast_sigmoid(x); }
  [[gnu::always_inline]] static float backward(float x, float gradient) {
    const float sigmoid = fast_sigmoid(x);
    return gradient * (sigmoid * (1 + x * (1 - sigmoid)));
  }
};

// Each static function processes `pixel_count` pixels from the element at `offset`.
template <class T, class ActivationFunction, bool has_residual>
struct BatchNormKernel {
  const T* x;
  const T* residual;
  const float* mean;
  const float* scale;
  const float* bias;
  int64_t channel_count;

  [[gnu::always_inline]] float compute_preactivation(int64_t i, int64_t c) const {
    const float value = (load_as_float(x[i]) - mean[c]) * scale[c] + bias[c];
    if constexpr (has_residual) return value + load_as_float(residual[i]);
    return value;
  }

  // Returns the kernel for `count` channels of one pixel. `values[0]` is channel `first_channel`, and element `offset`
  // of the feature map.
  BatchNormKernel slice_pixel(const T* values, int64_t offset, int64_t first_channel, int64_t count) const {
    return {values,
            has_residual ? residual + offset : nullptr,
            mean + first_channel,
            scale + first_channel,
            bias + first_channel,
            count};
  }

  CXRSEV_AVX2 static void apply(const BatchNormKernel kernel, int64_t offset, int64_t pixel_count, T* y) {
    for (int64_t pixel_offset = offset; pixel_offset < offset + pixel_count * kernel.channel_count;
         pixel_offset += kernel.channel_count) {
#pragma omp simd
      for (int64_t c = 0; c < kernel.channel_count; ++c) {
        store_from_float(y[pixel_offset + c],
                         ActivationFunction::forward(kernel.compute_preactivation(pixel_offset + c, c)));
      }
    }
  }

  // Writes the gradient of the preactivation to `destination`. Accumulates it, and its product with the centered input,
  // into `sums` (2, C).
  CXRSEV_AVX2 static void activation_backward(const BatchNormKernel kernel, int64_t offset, int64_t pixel_count,
                                              const T* grad_output, T* destination, float* sums) {
    for (int64_t pixel_offset = offset; pixel_offset < offset + pixel_count * kernel.channel_count;
         pixel_offset += kernel.channel_count) {
#pragma omp simd
      for (int64_t c = 0; c < kernel.channel_count; ++c) {
        const float value = kernel.compute_preactivation(pixel_offset + c, c);
        const float gradient = ActivationFunction::backward(value, load_as_float(grad_output[pixel_offset + c]));
        store_from_float(destination[pixel_offset + c], gradient);
        sums[c] += gradient;
        sums[kernel.channel_count + c] += gradient * (load_as_float(kernel.x[pixel_offset + c]) - kernel.mean[c]);
      }
    }
  }

  // Writes the input gradient to `destination`. `moment_grads` (2, C) holds the gradient terms that propagate through
  // the batch mean and the batch variance.
  CXRSEV_AVX2 static void normalization_backward(const BatchNormKernel kernel, int64_t offset, int64_t pixel_count,
                                                 const T* grad_output, T* destination, const float* moment_grads) {
    for (int64_t pixel_offset = offset; pixel_offset < offset + pixel_count * kernel.channel_count;
         pixel_offset += kernel.channel_count) {
#pragma omp simd
      for (int64_t c = 0; c < kernel.channel_count; ++c) {
        const float centered_input = load_as_float(kernel.x[pixel_offset + c]) - kernel.mean[c];
        store_from_float(destination[pixel_offset + c],
                         (load_as_float(grad_output[pixel_offset + c]) - moment_grads[c] -
                          centered_input * moment_grads[kernel.channel_count + c]) *
                             kernel.scale[c]);
      }
    }
  }
};

struct BatchNormOperands {
  at::Tensor x, residual, mean, scale, bias;
  std::optional<Activation> activation;

  // Calls `function(kernel, T{})` with the BatchNormKernel for the dtype, activation and residual of these operands.
  template <class Function>
  void dispatch_kernel(Function function) const {
    dispatch_dtype(x.scalar_type(), [&]<class T>(T) {
      const auto call_with_kernel = [&]<class ActivationFunction, bool has_residual> {
        function(
            BatchNormKernel<T, ActivationFunction, has_residual>{
                x.const_data_ptr<T>(), has_residual ? residual.const_data_ptr<T>() : nullptr,
                mean.const_data_ptr<float>(), scale.const_data_ptr<float>(), bias.const_data_ptr<float>(), x.size(3)},
            T{});
      };
      const auto dispatch_residual = [&]<class ActivationFunction> {
        residual.defined() ? call_with_kernel.template operator()<ActivationFunction, true>()
                           : call_with_kernel.template operator()<ActivationFunction, false>();
      };
      if (!activation) dispatch_residual.template operator()<FusedIdentity>();
      if (activation == Activation::relu) dispatch_residual.template operator()<FusedRelu>();
      if (activation == Activation::silu) dispatch_residual.template operator()<FusedSilu>();
    });
  }
};

struct BatchNormFunction : torch::autograd::Function<BatchNormFunction> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& x, const at::Tensor& weight,
                            const at::Tensor& bias, const std::optional<at::Tensor>& residual,
                            const ChannelMoments& moments, double epsilon, std::optional<Activation> activation) {
    KernelTrace::record_call(Backend::avx2, "batch_norm");
    const at::Tensor inverse_std = (moments.variance + epsilon).rsqrt_();
    const BatchNormOperands operands{
        x, residual.value_or(at::Tensor()), moments.mean, weight * inverse_std, bias, activation};
    at::Tensor y = at::empty_like(x);
    operands.dispatch_kernel([&]<class T>(const auto& kernel, T) {
      T* output_data = y.mutable_data_ptr<T>();
      parallel_for_pixels(
          x, [&](int64_t offset, int64_t pixel_count) { kernel.apply(kernel, offset, pixel_count, output_data); });
    });
    context->save_for_backward({x, operands.residual, operands.mean, operands.scale, bias, inverse_std});
    if (activation) context->saved_data["activation"] = static_cast<int64_t>(*activation);
    context->saved_data["is_batch_statistics"] = moments.is_batch_statistics;
    return y;
  }

  static variable_list backward(AutogradContext* context, const variable_list& grad_outputs) {
    KernelTrace::record_call(Backend::avx2, "batch_norm_backward");
    const variable_list saved_tensors = context->get_saved_variables();
    BatchNormOperands operands{saved_tensors[0], saved_tensors[1], saved_tensors[2], saved_tensors[3],
                               saved_tensors[4]};
    if (const c10::IValue& saved_activation = context->saved_data["activation"]; !saved_activation.isNone())
      operands.activation = static_cast<Activation>(saved_activation.toInt());
    const at::Tensor& x = operands.x;
    const at::Tensor& inverse_std = saved_tensors[5];
    const at::Tensor grad_output = grad_outputs[0].contiguous();
    const at::Tensor grad_preactivation = at::empty_like(x);
    const at::Tensor grad_input = operands.residual.defined() ? at::empty_like(x) : grad_preactivation;
    // Running statistics do not depend on the input, so with them `inverse_pixel_count` is 0, which removes the
    // gradient terms of the mean and the variance.
    const double inverse_pixel_count = context->saved_data["is_batch_statistics"].toBool()
                                           ? static_cast<double>(x.size(3)) / static_cast<double>(x.numel())
                                           : 0;

    at::Tensor sums;
    operands.dispatch_kernel([&]<class T>(const auto& kernel, T) {
      const T* grad_output_data = grad_output.const_data_ptr<T>();
      T* grad_preactivation_data = grad_preactivation.mutable_data_ptr<T>();
      T* grad_input_data = grad_input.mutable_data_ptr<T>();
      sums = parallel_sum_pixel_chunks(x, [&](int64_t offset, int64_t pixel_count, float* chunk_sums) {
        kernel.activation_backward(kernel, offset, pixel_count, grad_output_data, grad_preactivation_data, chunk_sums);
      });
      // If the kernel only adds a bias, the input gradient equals the preactivation gradient, so the second pass is
      // skipped.
      if (inverse_pixel_count == 0 && grad_input_data == grad_preactivation_data &&
          operands.scale.eq(1).all().item<bool>())
        return;
      const at::Tensor moment_grads = sums * inverse_pixel_count;
      moment_grads[1].mul_(inverse_std.square());
      const auto* moment_grads_data = moment_grads.const_data_ptr<float>();
      parallel_for_pixels(x, [&](int64_t offset, int64_t pixel_count) {
        kernel.normalization_backward(kernel, offset, pixel_count, grad_preactivation_data, grad_input_data,
                                      moment_grads_data);
      });
    });
    return {grad_input, sums[1] * inverse_std,
            sums[0],    operands.residual.defined() ? grad_preactivation : at::Tensor(),
            {},         {},
            {}};
  }
};

}  // namespace

ChannelMoments compute_channel_moments(const at::Tensor& x) {
  const at::Tensor input = x.detach().contiguous();
  const int64_t channel_count = x.size(3);
  const at::Tensor pixel_matrix = input.view({-1, channel_count});
  // The shift is the mean of about 13 evenly spaced pixels.
  const at::Tensor shift = pixel_matrix.slice(0, 0, pixel_matrix.size(0), 1 + pixel_matrix.size(0) / 13)
                               .mean(0, /*keepdim=*/false, at::kFloat);
  at::Tensor sums;
  dispatch_dtype(x.scalar_type(), [&]<class T>(T) {
    const T* input_data = input.const_data_ptr<T>();
    const auto* shift_data = shift.const_data_ptr<float>();
    sums = parallel_sum_pixel_chunks(input, [&](int64_t offset, int64_t pixel_count, float* chunk_sums) {
      accumulate_shifted_moments(input_data + offset, shift_data, pixel_count, channel_count, chunk_sums);
    });
  });
  const variable_list shifted_moments = sums.div_(pixel_matrix.size(0)).unbind();
  return {.mean = shift + shifted_moments[0],
          .variance = (shifted_moments[1] - shifted_moments[0].square()).clamp_min_(0),
          .is_batch_statistics = true};
}

at::Tensor batch_norm(const at::Tensor& x, const ChannelMoments& moments, double epsilon, const at::Tensor& weight,
                      const at::Tensor& bias, const std::optional<at::Tensor>& residual,
                      std::optional<Activation> activation) {
  return BatchNormFunction::apply(x.contiguous(), weight, bias, make_contiguous(residual), moments, epsilon,
                                  activation);
}

at::Tensor conv2d_batch_norm(const at::Tensor& x, const at::Tensor& weight, const ConvGeometry& geometry,
                             const BatchNormState& state, std::optional<Activation> activation,
                             const std::optional<at::Tensor>& residual, PackedWeightCache& cache,
                             at::ScalarType gemm_dtype) {
  KernelTrace::record_call(get_gemm_backend(gemm_dtype), "conv2d_batch_norm");
  const at::Tensor input = x.contiguous();
  at::Tensor y = at::empty({x.size(0), geometry.vertical.output_size, geometry.horizontal.output_size, weight.size(0)});
  const auto output = MatrixView<float>::from_tensor(y);
  const BatchNormOperands operands{y,
                                   make_contiguous(residual).value_or(at::Tensor()),
                                   state.running_mean,
                                   state.weight * (state.running_var + state.epsilon).rsqrt_(),
                                   state.bias,
                                   activation};
  const auto multiply = [&]<class Operand>(Operand, GemmEpilogue epilogue) {
    const auto packed_weight = PackedLinearWeight<Operand>::get_or_pack(weight, cache, /*needs_input_gradient=*/false);
    tiled_gemm(PatchMatrix::from_tensor(input, geometry), packed_weight->forward.value(), output.column_count,
               epilogue);
  };
  operands.dispatch_kernel([&]<class T>(const auto& kernel, T) {
    if constexpr (std::is_same_v<T, float>) {
      const auto normalize = [&](int64_t row, int64_t column, const float* sums, int64_t count) {
        kernel.apply(kernel.slice_pixel(sums, row * output.row_stride + column, column, count), 0, 1,
                     output.row_data(row) + column);
      };
      gemm_dtype == at::kShort ? multiply(int16_t{}, normalize) : multiply(float{}, normalize);
    }
  });
  return y;
}

}  // namespace cxrsev::ops::cpu
