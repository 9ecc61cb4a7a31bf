// Implements the linear operator that multiplies in 16 bits and returns fp32 parameter gradients, and its weight cache.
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

at::Tensor multiply_to_fp32(const at::Tensor& left, const at::Tensor& right) {
  // Only CUDA has a product whose output dtype differs from its input's.
  return left.is_cuda() ? at::mm(left, right, at::kFloat) : left.to(at::kFloat).mm(right.to(at::kFloat));
}

struct MixedPrecisionLinearFunction : torch::autograd::Function<MixedPrecisionLinearFunction> {
  // `x` has two dimensions.
  static at::Tensor forward(AutogradContext* context, const at::Tensor& x, const at::Tensor& weight,
                            const std::optional<at::Tensor>& bias, HalfWeightCache* cache) {
    KernelTrace::record_call(Backend::cuda, "mixed_precision_linear");
    const auto cast_parameter = [&](const at::Tensor& parameter) {
      return cache != nullptr ? cache->get_or_cast(parameter, x.scalar_type()) : parameter.to(x.scalar_type());
    };
    const at::Tensor half_weight = cast_parameter(weight);
    context->save_for_backward({x, half_weight});
    context->saved_data["has_bias"] = bias.has_value();
    return bias ? at::addmm(cast_parameter(*bias), x, half_weight.t()) : x.mm(half_weight.t());
  }

  static variable_list backward(AutogradContext* context, const variable_list& grad_outputs) {
    KernelTrace::record_call(Backend::cuda, "mixed_precision_linear_backward");
    const variable_list saved = context->get_saved_variables();
    const at::Tensor grad_output = make_aligned(grad_outputs[0]);
    variable_list gradients(4);
    // Neither product has a whole number of waves, so each fills the multiprocessors that the other leaves idle.
    run_on_two_streams(
        grad_output.device(), [&] { gradients[1] = multiply_to_fp32(grad_output.t(), saved[0]); },
        [&] {
          gradients[0] = grad_output.mm(saved[1]);
          if (context->saved_data["has_bias"].toBool()) gradients[2] = sum_rows(grad_output);
        });
    return gradients;
  }
};

void check_mixed_precision_linear(c10::Device device, at::ScalarType dtype) {
  compare_with_reference(
      {create_check_input({520, 16}, device, dtype, 0), create_check_input({72, 16}, device, at::kFloat, 1),
       create_check_input({72}, device, at::kFloat, 2)},
      [](const variable_list& x) {
        return variable_list{MixedPrecisionLinearFunction::apply(x[0], x[1], std::optional(x[2]), nullptr)};
      },
      [](const variable_list& x) { return variable_list{at::linear(x[0], x[1], x[2])}; });
}

}  // namespace
}  // namespace gpu

at::Tensor HalfWeightCache::get_or_cast(const at::Tensor& parameter, at::ScalarType dtype) {
  if (at::Tensor copy = find(parameter); copy.defined()) return copy;
  copies_.push_back(parameter.detach().to(dtype));
  parameters_.push_back(parameter);
  indices_[parameter.unsafeGetTensorImpl()] = copies_.size() - 1;
  return copies_.back();
}

at::Tensor HalfWeightCache::find(const at::Tensor& parameter) const {
  const auto entry = indices_.find(parameter.unsafeGetTensorImpl());
  return entry == indices_.end() ? at::Tensor() : copies_[entry->second];
}

std::optional<at::ScalarType> HalfWeightCache::get_dtype() const {
  return copies_.empty() ? std::nullopt : std::optional(copies_.front().scalar_type());
}

void HalfWeightCache::refresh() const {
  const at::NoGradGuard no_grad;
  if (!copies_.empty()) at::_foreach_copy_(copies_, parameters_);
}

at::Tensor mixed_precision_linear(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias,
                                  HalfWeightCache* cache) {
  check_dim_count("mixed_precision_linear", "weight", weight, 2);
  const int64_t out_features = weight.size(0);
  check_shape("mixed_precision_linear", "weight", weight, {out_features, x.size(-1)});
  if (bias.defined()) check_shape("mixed_precision_linear", "bias", bias, {out_features});

  const at::ScalarType dtype = x.scalar_type();
  if (out_features % 8 == 0 &&
      gpu::verify_kernel("mixed_precision_linear", x.device(), dtype, gpu::check_mixed_precision_linear)) {
    at::DimVector output_shape(x.sizes());
    output_shape.back() = out_features;
    return gpu::MixedPrecisionLinearFunction::apply(x.reshape({-1, x.size(-1)}), weight,
                                                    bias.defined() ? std::optional(bias) : std::nullopt, cache)
        .view(output_shape);
  }

  KernelTrace::record_call(Backend::aten, "mixed_precision_linear");
  return at::linear(x, weight.to(dtype), bias.defined() ? bias.to(dtype) : bias);
}

}  // namespace cxrsev::ops
