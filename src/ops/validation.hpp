// Defines the argument checks of the operators. They read tensor metadata only, and format a message only if they fail.
#pragma once

#include <ATen/core/Tensor.h>
#include <fmt/ranges.h>

#include <string_view>

#include "cxrsev/core/error.hpp"
#include "cxrsev/ops/ops.hpp"

namespace cxrsev::ops {

inline void check_dim_count(std::string_view operator_name, std::string_view argument_name, const at::Tensor& tensor,
                            int64_t expected_count) {
  if (tensor.dim() != expected_count) {
    throw Failure("[{}] {} must have {} dimensions but has shape {}", operator_name, argument_name, expected_count,
                  tensor.sizes().vec());
  }
}

inline void check_shape(std::string_view operator_name, std::string_view argument_name, const at::Tensor& tensor,
                        at::IntArrayRef expected_shape) {
  if (tensor.sizes() != expected_shape) {
    throw Failure("[{}] {} must have shape {} but has shape {}", operator_name, argument_name, expected_shape.vec(),
                  tensor.sizes().vec());
  }
}

inline void check_fp32(std::string_view operator_name, std::string_view argument_name, const at::Tensor& tensor) {
  if (tensor.scalar_type() != at::kFloat) {
    throw Failure("[{}] {} must have dtype Float but has dtype {}", operator_name, argument_name,
                  c10::toString(tensor.scalar_type()));
  }
}

inline void check_batch_norm_arguments(std::string_view operator_name, at::IntArrayRef input_shape,
                                       const BatchNormState& state, const std::optional<at::Tensor>& residual) {
  if (input_shape.size() != 4)
    throw Failure("[{}] x must have 4 dimensions but has shape {}", operator_name, input_shape.vec());
  check_shape(operator_name, "weight", state.weight, {input_shape[3]});
  check_shape(operator_name, "bias", state.bias, {input_shape[3]});
  check_shape(operator_name, "running_mean", state.running_mean, {input_shape[3]});
  check_shape(operator_name, "running_var", state.running_var, {input_shape[3]});
  if (residual) check_shape(operator_name, "residual", *residual, input_shape);
}

}  // namespace cxrsev::ops
