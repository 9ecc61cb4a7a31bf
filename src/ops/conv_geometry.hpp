// Defines the sizes, stride and padding of a convolution, which conv2d() computes once and passes to its backends.
#pragma once

#include <torch/csrc/autograd/custom_function.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

namespace cxrsev::ops {

// One spatial dimension of a convolution. All values are in pixels.
struct ConvDim {
  int64_t input_size = 0;
  int64_t output_size = 0;
  int64_t kernel_size = 0;
  int64_t stride = 1;
  int64_t padding_before = 0;

  int64_t compute_padding_after() const {
    return std::max<int64_t>(0, (output_size - 1) * stride + kernel_size - input_size - padding_before);
  }
};

struct ConvGeometry {
  ConvDim vertical;
  ConvDim horizontal;

  using SerializedFields = std::array<int64_t, 10>;

  void save_to_context(torch::autograd::AutogradContext& context) const {
    context.saved_data["geometry"] = std::bit_cast<SerializedFields>(*this);
  }
  static ConvGeometry load_from_context(torch::autograd::AutogradContext& context) {
    return std::bit_cast<ConvGeometry>(context.saved_data["geometry"].to<SerializedFields>());
  }
};

}  // namespace cxrsev::ops
