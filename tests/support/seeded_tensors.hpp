// Creates reproducible test tensors, compares tensors, and selects the device on which tests run.
#pragma once

#include <ATen/ATen.h>
#include <ATen/CPUGeneratorImpl.h>
#include <gtest/gtest.h>

#include <string>

namespace cxrsev {

// Returns the first GPU, or the CPU if there is none. Like init_device(), it disables TF32, which cuDNN would otherwise
// use for fp32 convolutions.
inline c10::Device get_test_device() {
  if (!at::hasCUDA()) return at::kCPU;
  at::globalContext().setAllowTF32CuDNN(false);
  return {at::kCUDA, 0};
}

// Returns values uniform in [-0.5, 0.5), seeded by `name`. It must match scripts/reference/seeded.py.
inline at::Tensor create_seeded_tensor(const std::string& name, at::IntArrayRef shape) {
  uint64_t seed = 0;
  for (const unsigned char byte : name) seed = (seed * 131 + byte) % 2147483647;
  return at::rand(shape, at::detail::createCPUGenerator(seed)) - 0.5;
}

inline double compute_max_abs_diff(const at::Tensor& actual, const at::Tensor& expected) {
  EXPECT_EQ(actual.numel(), expected.numel());
  const auto flatten_to_fp64 = [](const at::Tensor& values) { return values.detach().cpu().to(at::kDouble).flatten(); };
  return (flatten_to_fp64(actual) - flatten_to_fp64(expected)).abs().max().item<double>();
}

}  // namespace cxrsev
