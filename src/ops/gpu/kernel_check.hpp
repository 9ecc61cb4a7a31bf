// Checks a kernel against ATen on each device before its first use there.
#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <string_view>
#include <vector>

namespace cxrsev::ops::gpu {

// Returns false if kernels are disabled on `device`, or if `run_check(device, dtype)` throws. The check runs once for
// each (`kernel_name`, `device`, `dtype`), and a failure logs one warning. `kernel_name` must be a string literal. The
// check cannot run during a graph capture; the result is then false and is not stored.
bool verify_kernel(std::string_view kernel_name, c10::Device device, at::ScalarType dtype,
                   const std::function<void(c10::Device, at::ScalarType)>& run_check);

// Returns standard normal values that depend only on `shape` and `seed`, and leaves the default generators unchanged.
at::Tensor create_check_input(at::IntArrayRef shape, c10::Device device, at::ScalarType dtype, uint64_t seed);

// Throws a Failure that names `tensor_name` unless the relative L2 error of `actual` is at most `tolerance`.
void require_close(std::string_view tensor_name, const at::Tensor& actual, const at::Tensor& expected,
                   double tolerance);

using MultiTensorFunction = std::function<std::vector<at::Tensor>(const std::vector<at::Tensor>&)>;

// Throws a Failure unless the outputs of `run_kernel`, and its gradients with respect to `inputs`, match those of
// `run_reference` on fp32 copies of `inputs`, to within the rounding of bf16.
void compare_with_reference(const std::vector<at::Tensor>& inputs, const MultiTensorFunction& run_kernel,
                            const MultiTensorFunction& run_reference);

}  // namespace cxrsev::ops::gpu
