#include "operator_fixture.hpp"

namespace cxrsev::ops {
namespace {

class MlpOp : public OperatorTest {
 protected:
  LinearParameters fc1{create_parameter("weight1", {392, 24}), create_parameter("bias1", {392}), &fc1_cache};
  LinearParameters fc2{create_parameter("weight2", {40, 392}), create_parameter("bias2", {40}), &fc2_cache};
  PackedWeightCache fc1_cache, fc2_cache;
};

TEST_P(MlpOp, MatchesReferenceAcrossGeluRange) {
  for (const double range : {0.1, 4.0, 20.0}) {
    SCOPED_TRACE(range);
    const at::Tensor x = create_input("x", {2, 101, 24}, range);
    const at::Tensor residual = create_input("residual", {2, 101, 40}, range, at::kFloat);
    expect_matches_reference(
        "mlp", {x, fc1.weight, fc1.bias, fc2.weight, fc2.bias, residual},
        [&] { return ops::mlp(x, fc1, fc2, residual); },
        [](const Tensors& inputs) {
          return at::linear(at::gelu(at::linear(inputs[0], inputs[1], inputs[2])), inputs[3], inputs[4]) + inputs[5];
        });
  }
}

TEST_P(MlpOp, MatchesReferenceInInferenceWithLargeInputs) {
  const at::NoGradGuard no_grad;
  const at::Tensor x = create_input("x", {7, 24}, 1e4);
  const auto apply_in_fp64 = [](const at::Tensor& input, const LinearParameters& layer) {
    return at::linear(input.to(at::kDouble), layer.weight.to(at::kDouble), layer.bias.to(at::kDouble));
  };
  expect_near(ops::mlp(x, fc1, fc2, std::nullopt), apply_in_fp64(at::gelu(apply_in_fp64(x, fc1)), fc2).cpu());
}

TEST_P(MlpOp, PropagatesNanToItsRowOnly) {
  const at::Tensor x = create_input("x", {9, 24}, 1).detach();
  x[3][20] = NAN;
  const at::Tensor is_nan = ops::mlp(x, fc1, fc2, std::nullopt).isnan();
  EXPECT_TRUE(is_nan[3].all().item<bool>());
  EXPECT_EQ(is_nan.sum().item<int64_t>(), is_nan.size(1));
}

INSTANTIATE_TEST_SUITE_P(Backends, MlpOp, list_gemm_backends_and_dtypes(), format_backend_and_dtype);

}  // namespace
}  // namespace cxrsev::ops
