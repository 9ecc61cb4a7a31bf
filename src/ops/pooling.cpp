// Implements the pooling operators, which always use ATen.
#include <ATen/ATen.h>

#include "cxrsev/ops/ops.hpp"
#include "validation.hpp"

namespace cxrsev::ops {

at::Tensor max_pool2d(const at::Tensor& x, int64_t kernel_size, int64_t stride, int64_t padding) {
  check_dim_count("max_pool2d", "x", x, 4);
  return to_channels_last(at::max_pool2d(to_channels_first(x), kernel_size, stride, padding));
}

at::Tensor avg_pool2d(const at::Tensor& x, int64_t kernel_size, int64_t stride, int64_t padding) {
  check_dim_count("avg_pool2d", "x", x, 4);
  // In LibTorch 2.10, at::avg_pool2d computes a spatially shifted CUDA gradient for a channels-last input with padding,
  // so on a GPU the input is padded explicitly.
  const int64_t input_padding = x.is_cpu() ? 0 : padding;
  const at::Tensor padded_input =
      input_padding > 0 ? at::constant_pad_nd(x, {0, 0, input_padding, input_padding, input_padding, input_padding})
                        : x;
  return to_channels_last(
      at::avg_pool2d(to_channels_first(padded_input), kernel_size, stride, padding - input_padding));
}

at::Tensor global_avg_pool2d(const at::Tensor& x) {
  check_dim_count("global_avg_pool2d", "x", x, 4);
  return x.mean({1, 2}, /*keepdim=*/false, at::kFloat);
}

}  // namespace cxrsev::ops
