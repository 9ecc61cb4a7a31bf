// Tests the properties of int16 matrix multiplication that the comparisons on uniform inputs do not cover.
#include "operator_fixture.hpp"

namespace cxrsev::ops {
namespace {

class Int16Gemm : public OperatorTest {
 protected:
  static at::Tensor multiply(const at::Tensor& x, const at::Tensor& weight) {
    PackedWeightCache cache;
    return ops::linear(x, weight, {}, std::nullopt, cache);
  }

  // Returns the largest error of a row of `actual`, relative to that row's norm.
  static double compute_max_row_error(const at::Tensor& actual, const at::Tensor& expected) {
    return ((actual - expected).norm(2, 1) / expected.norm(2, 1)).max().item<double>();
  }
};

TEST_P(Int16Gemm, CollinearRowsDoNotOverflow) {
  // A constant row has the largest possible dot product with itself, and a one-hot row has the largest element.
  const at::Tensor rows = at::cat({at::ones({2, 4096}), -at::ones({2, 4096}), at::eye(4, 4096) * -3});
  EXPECT_LE(compute_max_row_error(multiply(rows, rows), rows.mm(rows.t())), 1e-3);
}

TEST_P(Int16Gemm, ErrorIsRelativeToEachRow) {
  const at::Tensor row_scales = at::logspace(-14, 14, 29).unsqueeze(1);
  const at::Tensor x = create_seeded_tensor("x", {29, 520}) * row_scales;
  const at::Tensor weight = create_seeded_tensor("weight", {64, 520});
  const double error = compute_max_row_error(multiply(x, weight), x.to(at::kDouble).mm(weight.to(at::kDouble).t()));
  EXPECT_LE(error, 5e-4);
  EXPECT_GE(error, 1e-5) << "the product was not quantized";
}

TEST_P(Int16Gemm, ZeroAndUnderflowingRowsGiveZero) {
  const at::Tensor x = at::cat({at::zeros({1, 64}), at::full({1, 64}, 1e-30F)});
  EXPECT_LE(multiply(x, create_seeded_tensor("weight", {8, 64})).abs().max().item<double>(), 1e-28);
}

TEST_P(Int16Gemm, RowsAreIndependentOfTheirBatch) {
  const at::Tensor x = create_seeded_tensor("x", {203, 264});
  const at::Tensor weight = create_seeded_tensor("weight", {40, 264});
  EXPECT_TRUE(multiply(x, weight).slice(0, 197, 198).equal(multiply(x.slice(0, 197, 198), weight)));
}

TEST_P(Int16Gemm, NonFiniteValuesPropagateToAllDependentResults) {
  for (const float value : {NAN, INFINITY}) {
    const at::Tensor x = create_input("x", {20, 16}, 1);
    const at::Tensor weight = create_parameter("weight", {8, 16});
    const at::Tensor grad_output = create_seeded_tensor("grad_output", {20, 8});
    grad_output[5][2] = value;
    const Tensors gradients = torch::autograd::grad({multiply(x, weight)}, {x, weight}, {grad_output});
    EXPECT_FALSE(gradients[0][5].isfinite().any().item<bool>());
    EXPECT_FALSE(gradients[1][2].isfinite().any().item<bool>());
    weight.detach()[3][7] = value;
    EXPECT_FALSE(multiply(x, weight).select(1, 3).isfinite().any().item<bool>());
  }
}

TEST_P(Int16Gemm, AcceptsEmptyBatch) {
  EXPECT_EQ(multiply(at::ones({0, 16}), at::ones({8, 16})).sizes(), at::IntArrayRef({0, 8}));
}

TEST_P(Int16Gemm, BackwardPassNeedsNoGuard) {
  const at::Tensor x = create_input("x", {20, 16}, 1);
  const at::Tensor y = multiply(x, create_parameter("weight", {8, 16}));
  const Int16GemmGuard disabled_guard(false);
  const KernelTrace trace;
  y.sum().backward();
  EXPECT_TRUE(trace.has_call(Backend::avx2, "linear_backward"));
}

INSTANTIATE_TEST_SUITE_P(Backends, Int16Gemm, testing::Values(BackendAndDtype{Backend::avx2, at::kShort}),
                         format_backend_and_dtype);

}  // namespace
}  // namespace cxrsev::ops
