#include "operator_fixture.hpp"

namespace cxrsev::ops {
namespace {

template <class Function>
void expect_failure(const std::string& expected_message, const Function& run_operator) {
  EXPECT_EQ(capture_error_message<Failure>(run_operator), expected_message);
}

TEST(OperatorValidation, LinearRejectsIncompatibleShapes) {
  PackedWeightCache cache;
  const at::Tensor x = at::ones({3, 4});
  expect_failure("[linear] weight must have shape [2, 4] but has shape [2, 6]",
                 [&] { ops::linear(x, at::ones({2, 6}), {}, std::nullopt, cache); });
  expect_failure("[linear] residual must have shape [3, 2] but has shape [1, 2]",
                 [&] { ops::linear(x, at::ones({2, 4}), {}, at::ones({1, 2}), cache); });
}

TEST(OperatorValidation, LayerNormRejectsBf16Input) {
  expect_failure("[layer_norm] x must have dtype Float but has dtype BFloat16", [] {
    ops::layer_norm(at::ones({3, 4}, at::kBFloat16), at::ones({4}), at::ones({4}), 1e-5, at::kFloat);
  });
}

TEST(OperatorValidation, AttentionRejectsInvalidHeadAndQueryCounts) {
  const at::Tensor qkv = at::ones({1, 5, 12});
  expect_failure("[attention] the last dimension of qkv must be a multiple of 3 * head_count = 9 but is 12",
                 [&] { ops::attention(qkv, 3, 5); });
  expect_failure("[attention] query_count must be from 1 to 5 but is 6", [&] { ops::attention(qkv, 2, 6); });
}

TEST(OperatorValidation, Conv2dRejectsWrongChannelCount) {
  PackedWeightCache cache;
  expect_failure("[conv2d] weight must have shape [8, 16, 3, 3] but has shape [8, 8, 3, 3]", [&] {
    ops::conv2d(at::ones({1, 4, 4, 16}), at::ones({8, 8, 3, 3}), {}, 1, Padding::symmetric, std::nullopt, cache);
  });
}

TEST(OperatorValidation, BatchNormRejectsWrongDimensionCount) {
  expect_failure("[batch_norm] x must have 4 dimensions but has shape [2, 8]",
                 [] { ops::batch_norm(at::ones({2, 8}), {}, /*is_training=*/true, std::nullopt, std::nullopt); });
}

}  // namespace
}  // namespace cxrsev::ops
