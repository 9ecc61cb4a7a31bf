// Applies an activation that a config selects, or that a backend could not fuse.
#include <ATen/ATen.h>

#include "cxrsev/ops/ops.hpp"

namespace cxrsev::ops {

at::Tensor apply_activation(const at::Tensor& x, std::optional<Activation> activation) {
  if (!activation) return x;
  if (activation == Activation::gelu) return at::gelu(x);
  return activation == Activation::relu ? at::relu(x) : at::silu(x);
}

}  // namespace cxrsev::ops
