// Implements the layer norm operator: a CPU kernel that fuses the cast of the output, or ATen.
#include <ATen/ATen.h>

#include "cxrsev/ops/kernel_trace.hpp"
#include "cxrsev/ops/ops.hpp"
#include "ops/cpu/kernels.hpp"
#include "validation.hpp"

namespace cxrsev::ops {

at::Tensor layer_norm(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias, double epsilon,
                      at::ScalarType output_dtype) {
  check_fp32("layer_norm", "x", x);
  check_shape("layer_norm", "weight", weight, {x.size(-1)});
  check_shape("layer_norm", "bias", bias, {x.size(-1)});

  if (cpu::supports_avx2_kernels(x.device(), output_dtype))
    return cpu::layer_norm(x, weight, bias, epsilon, output_dtype);

  KernelTrace::record_call(Backend::aten, "layer_norm");
  return at::layer_norm(x, weight.sizes(), weight, bias, epsilon).to(output_dtype);
}

}  // namespace cxrsev::ops
