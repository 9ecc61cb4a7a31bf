#include "operator_fixture.hpp"

namespace cxrsev::ops {
namespace {

class BatchNormOp : public OperatorTest {
 protected:
  static BatchNormState create_state(int64_t channel_count) {
    const at::Tensor ones = at::ones({channel_count}, get_device());
    return {create_parameter("weight", {channel_count}), create_parameter("bias", {channel_count}), 3 * ones, ones / 2};
  }

  // Checks training and evaluation, each with and without a residual, and the running statistics.
  static void expect_batch_norm_matches_reference(std::optional<Activation> activation,
                                                  at::Tensor (*reference_activation)(const at::Tensor&),
                                                  int64_t channel_count = 24,
                                                  Backend expected_backend = get_backend()) {
    const at::Tensor x = create_input("x", {3, 7, 9, channel_count}, 4) + 3;
    const at::Tensor residual = create_input("residual", x.sizes(), 2);
    for (const bool is_training : {true, false}) {
      for (const bool has_residual : {true, false}) {
        SCOPED_TRACE(testing::Message() << "is_training " << is_training << ", has_residual " << has_residual);
        const BatchNormState state = create_state(channel_count);
        const at::Tensor expected_mean = state.running_mean.to(at::kCPU, at::kDouble);
        const at::Tensor expected_variance = state.running_var.to(at::kCPU, at::kDouble);
        const auto run_operator = [&] {
          return ops::batch_norm(x, state, is_training, activation,
                                 has_residual ? std::optional(residual) : std::nullopt);
        };
        const auto run_reference = [&](const Tensors& inputs) {
          const at::Tensor y =
              to_channels_last(at::batch_norm(to_channels_first(inputs[0]), inputs[1], inputs[2], expected_mean,
                                              expected_variance, is_training, 0.1, 1e-5, false));
          return reference_activation(has_residual ? y + inputs[3] : y);
        };
        Tensors operator_inputs{x, state.weight, state.bias};
        if (has_residual) operator_inputs.push_back(residual);
        expect_matches_reference("batch_norm", operator_inputs, run_operator, run_reference, expected_backend);
        expect_near(state.running_mean, expected_mean);
        expect_near(state.running_var, expected_variance);
      }
    }
  }
};

TEST_P(BatchNormOp, MatchesReferenceWithoutActivation) { expect_batch_norm_matches_reference(std::nullopt, at::alias); }

TEST_P(BatchNormOp, MatchesReferenceWithRelu) {
  if (get_backend() == Backend::aten && get_dtype() == at::kBFloat16)
    GTEST_SKIP() << "ATen rounds to bf16 before the ReLU, which flips the gradient of values near 0";
  expect_batch_norm_matches_reference(Activation::relu, at::relu);
}

TEST_P(BatchNormOp, MatchesReferenceWithSilu) { expect_batch_norm_matches_reference(Activation::silu, at::silu); }

TEST_P(BatchNormOp, FallsBackOnAtenForGelu) {
  expect_batch_norm_matches_reference(
      Activation::gelu, [](const at::Tensor& x) { return at::gelu(x); }, 24, Backend::aten);
}

TEST_P(BatchNormOp, FallsBackOnAtenUnlessChannelCountIsMultipleOfEight) {
  expect_batch_norm_matches_reference(std::nullopt, at::alias, 12, Backend::aten);
}

INSTANTIATE_TEST_SUITE_P(Backends, BatchNormOp, list_backends_and_dtypes(Backend::avx2), format_backend_and_dtype);

}  // namespace
}  // namespace cxrsev::ops
