#include "cxrsev/ops/cpu_precision.hpp"

#include <utility>

#include "ops/cpu/kernels.hpp"

namespace cxrsev::ops {
namespace {

thread_local bool is_int16_gemm_enabled = false;

}  // namespace

Precision select_fastest_cpu_precision() {
  if (cpu::supports_avx512_kernels(at::kCPU, at::kBFloat16)) return Precision::bf16;
  // The int16 kernel has 256-bit vectors, so it is no faster than fp32 with 512-bit vectors.
  return supports_int16_gemm(at::kCPU) && !cpu::has_avx512() ? Precision::int16 : Precision::fp32;
}

bool supports_int16_gemm(c10::Device device) { return cpu::supports_avx2_kernels(device, at::kFloat); }

Int16GemmGuard::Int16GemmGuard(bool enable) : was_enabled_(std::exchange(is_int16_gemm_enabled, enable)) {}
Int16GemmGuard::~Int16GemmGuard() { is_int16_gemm_enabled = was_enabled_; }
bool Int16GemmGuard::is_enabled() { return is_int16_gemm_enabled; }

}  // namespace cxrsev::ops
