// Defines the fixture that compares an operator on one backend, forward and backward, with plain ATen in fp64.
#pragma once

#include <torch/csrc/autograd/autograd.h>

#include <array>
#include <functional>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "cxrsev/ops/cpu_precision.hpp"
#include "cxrsev/ops/kernel_trace.hpp"
#include "cxrsev/ops/ops.hpp"
#include "support/backends.hpp"
#include "support/files.hpp"
#include "support/seeded_tensors.hpp"

namespace cxrsev::ops {

using Tensors = std::vector<at::Tensor>;
using TensorFunction = std::function<at::Tensor(const Tensors&)>;
using BackendAndDtype = std::tuple<Backend, at::ScalarType>;

// The parameter is the backend under test and the compute dtype, where at::kShort means fp32 tensors with int16
// matrix multiplication. A CPU kernel's tests run on the CPU, and are skipped
// if it lacks the instructions. The tests of Backend::aten disable those kernels, and run on a GPU if there is one.
class OperatorTest : public testing::TestWithParam<BackendAndDtype> {
 protected:
  void SetUp() override {
    SKIP_WITHOUT_CPU_SUPPORT(get_backend(), get_dtype());
    if (get_backend() == Backend::aten) fallback_guard_.emplace();
  }

  static Backend get_backend() { return std::get<Backend>(GetParam()); }
  static bool uses_int16() { return std::get<at::ScalarType>(GetParam()) == at::kShort; }
  static at::ScalarType get_dtype() { return uses_int16() ? at::kFloat : std::get<at::ScalarType>(GetParam()); }
  static c10::Device get_device() {
    return get_backend() == Backend::avx2 || get_backend() == Backend::avx512 ? at::kCPU : get_test_device();
  }

  // Returns a leaf tensor whose values are uniform in an interval of width `range` around 0.
  static at::Tensor create_input(const char* name, at::IntArrayRef shape, double range,
                                 at::ScalarType dtype = get_dtype()) {
    return (range * create_seeded_tensor(name, shape)).to(get_device(), dtype).requires_grad_();
  }
  static at::Tensor create_parameter(const char* name, at::IntArrayRef shape) {
    return create_input(name, shape, 1, at::kFloat);
  }

  // The tolerance is relative to the largest magnitude in `expected`.
  static void expect_near(const at::Tensor& actual, const at::Tensor& expected) {
    const double float_tolerance = get_dtype() == at::kFloat ? 1e-5 : 2e-2;
    const double tolerance = uses_int16() ? 2e-3 : float_tolerance;
    EXPECT_EQ(actual.sizes(), expected.sizes());
    EXPECT_LE(compute_max_abs_diff(actual, expected), tolerance * expected.abs().max().item<double>());
  }

  // Expects that `run_operator` executes `kernel_name` on `expected_backend`, and that its output and its gradients
  // with respect to `inputs` match those of `run_reference` on fp64 copies of `inputs`.
  static void expect_matches_reference(const std::string& kernel_name, const Tensors& inputs,
                                       const std::function<at::Tensor()>& run_operator,
                                       const TensorFunction& run_reference, Backend expected_backend = get_backend()) {
    const KernelTrace trace;
    const at::Tensor output = run_operator();
    const at::Tensor grad_output = create_seeded_tensor("probe", output.sizes()).to(get_dtype());
    const Tensors gradients = torch::autograd::grad({output}, inputs, {grad_output.to(output.options())});
    EXPECT_TRUE(trace.has_call(expected_backend, kernel_name)) << kernel_name << " did not run on the expected backend";
    if (expected_backend != Backend::aten) {
      EXPECT_TRUE(trace.has_call(expected_backend, kernel_name + "_backward"))
          << kernel_name << "_backward did not run";
    }

    Tensors fp64_inputs;
    for (const at::Tensor& input : inputs)
      fp64_inputs.push_back(input.detach().to(at::kCPU, at::kDouble).requires_grad_());
    const at::Tensor expected_output = run_reference(fp64_inputs);
    const Tensors expected_gradients =
        torch::autograd::grad({expected_output}, fp64_inputs, {grad_output.to(at::kDouble)});
    expect_near(output, expected_output);
    for (size_t i = 0; i < inputs.size(); ++i) {
      SCOPED_TRACE("gradient of input " + std::to_string(i));
      expect_near(gradients[i], expected_gradients[i]);
    }
  }

 private:
  std::optional<AtenFallbackGuard> fallback_guard_;
  Int16GemmGuard int16_guard_{uses_int16()};
};

// Returns the parameters for `kernel_backend` and the ATen fallback, each in fp32 and bf16.
inline auto list_backends_and_dtypes(Backend kernel_backend) {
  return testing::Combine(testing::Values(kernel_backend, Backend::aten), testing::Values(at::kFloat, at::kBFloat16));
}

// Returns the parameters for an operator that multiplies matrices. `float_backend` runs it in fp32 and bf16.
inline auto list_gemm_backends_and_dtypes(Backend float_backend = Backend::avx512) {
  return testing::Values(BackendAndDtype{float_backend, at::kFloat}, BackendAndDtype{float_backend, at::kBFloat16},
                         BackendAndDtype{Backend::avx2, at::kShort}, BackendAndDtype{Backend::aten, at::kFloat},
                         BackendAndDtype{Backend::aten, at::kBFloat16});
}

inline std::string format_backend_and_dtype(const testing::TestParamInfo<BackendAndDtype>& info) {
  constexpr std::array backend_names{"aten", "avx2", "avx512", "cuda"};
  const auto [backend, dtype] = info.param;
  return std::string(backend_names.at(static_cast<size_t>(backend))) + "_" + c10::toString(dtype);
}

}  // namespace cxrsev::ops
