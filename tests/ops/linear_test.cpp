#include <ATen/Parallel.h>

#include "operator_fixture.hpp"

namespace cxrsev::ops {
namespace {

class LinearOp : public OperatorTest {
 protected:
  static void expect_linear_matches_reference(int64_t row_count, int64_t in_features, int64_t out_features,
                                              Backend expected_backend = get_backend()) {
    SCOPED_TRACE(row_count);
    const at::Tensor x = create_input("x", {1, row_count, in_features}, 2);
    const at::Tensor weight = create_parameter("weight", {out_features, in_features});
    const at::Tensor bias = create_parameter("bias", {out_features});
    const at::Tensor residual = create_input("residual", {1, row_count, out_features}, 8, at::kFloat);
    PackedWeightCache cache;
    expect_matches_reference(
        "linear", {x, weight, bias}, [&] { return ops::linear(x, weight, bias, std::nullopt, cache); },
        [](const Tensors& inputs) { return at::linear(inputs[0], inputs[1], inputs[2]); }, expected_backend);

    weight.detach().mul_(-1);  // this update must invalidate the packed weight
    expect_matches_reference(
        "linear", {x, weight, bias, residual}, [&] { return ops::linear(x, weight, bias, residual, cache); },
        [](const Tensors& inputs) { return at::linear(inputs[0], inputs[1], inputs[2]) + inputs[3]; },
        expected_backend);
  }
};

TEST_P(LinearOp, MatchesReferenceAcrossTileBoundaries) {
  // The feature counts of the int16 kernel are multiples of 8, and those of the others of 2.
  const int64_t alignment = uses_int16() ? 8 : 2;
  expect_linear_matches_reference(1, alignment, alignment);
  expect_linear_matches_reference(7, 16 + alignment, 72 - alignment);
  expect_linear_matches_reference(197, 192, 576);
  expect_linear_matches_reference(1025, 800 + alignment, 448 + alignment);
}

TEST_P(LinearOp, MatchesReferenceWhenParameterGradientsAreSummedInChunks) {
  expect_linear_matches_reference(4099, 24, 32);
}

TEST_P(LinearOp, ResultsDoNotDependOnThreadCount) {
  const at::Tensor x = create_input("x", {1700, 40}, 2);
  const at::Tensor weight = create_parameter("weight", {56, 40});
  const auto compute_results = [&](int thread_count) {
    const int original_thread_count = at::get_num_threads();
    at::set_num_threads(thread_count);
    PackedWeightCache cache;
    const at::Tensor y = ops::linear(x, weight, {}, std::nullopt, cache);
    const Tensors gradients = torch::autograd::grad({y}, {x, weight}, {y.detach()});
    at::set_num_threads(original_thread_count);
    return at::cat({y.flatten(), gradients[0].flatten(), gradients[1].flatten()});
  };
  const at::Tensor serial_results = compute_results(1);
  const at::Tensor parallel_results = compute_results(5);
  expect_near(parallel_results, serial_results);
  // ATen's own matrix products are not bit-identical across thread counts.
  EXPECT_TRUE(get_backend() == Backend::aten || parallel_results.equal(serial_results));
}

TEST_P(LinearOp, FallsBackOnAtenForOddFeatureCounts) {
  expect_linear_matches_reference(33, 5, 3, Backend::aten);
  expect_linear_matches_reference(34, 5, 4, Backend::aten);
  expect_linear_matches_reference(35, 6, 3, Backend::aten);
}

INSTANTIATE_TEST_SUITE_P(Backends, LinearOp, list_gemm_backends_and_dtypes(), format_backend_and_dtype);

}  // namespace
}  // namespace cxrsev::ops
