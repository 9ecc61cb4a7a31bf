// Selects the precision of matrix multiplications on the CPU.
#pragma once

#include <c10/core/Device.h>

#include "cxrsev/formats/config/config.hpp"

namespace cxrsev::ops {

// Returns bf16, int16 or fp32, by the instruction sets that this CPU has and that ATEN_CPU_CAPABILITY allows.
Precision select_fastest_cpu_precision();

bool supports_int16_gemm(c10::Device device);

// While an enabled guard exists, the operators that its thread calls with fp32 CPU tensors quantize the operands of
// their matrix multiplications to int16. A backward pass uses the dtype that its forward pass saved, and needs no
// guard.
class Int16GemmGuard {
 public:
  explicit Int16GemmGuard(bool enable);
  ~Int16GemmGuard();
  Int16GemmGuard(const Int16GemmGuard&) = delete;
  Int16GemmGuard& operator=(const Int16GemmGuard&) = delete;

  static bool is_enabled();

 private:
  bool was_enabled_;
};

}  // namespace cxrsev::ops
