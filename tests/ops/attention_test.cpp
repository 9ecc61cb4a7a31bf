#include "operator_fixture.hpp"

namespace cxrsev::ops {
namespace {

class AttentionOp : public OperatorTest {
 protected:
  static void expect_attention_matches_reference(int64_t token_count, int64_t query_count, int64_t head_dim,
                                                 Backend expected_backend = get_backend()) {
    SCOPED_TRACE(token_count);
    constexpr int64_t head_count = 3;
    const at::Tensor qkv = create_input("qkv", {2, token_count, 3 * head_count * head_dim}, 6);
    const auto run_reference = [&](const Tensors& inputs) {
      const Tensors projections = inputs[0].unflatten(2, {3, head_count, head_dim}).permute({2, 0, 3, 1, 4}).unbind();
      const at::Tensor scores =
          projections[0].narrow(2, 0, query_count).matmul(projections[1].mT()) / std::sqrt(head_dim);
      return scores.softmax(3).matmul(projections[2]).transpose(1, 2).flatten(2);
    };
    expect_matches_reference(
        "attention", {qkv}, [&] { return ops::attention(qkv, head_count, query_count); }, run_reference,
        expected_backend);
  }
};

TEST_P(AttentionOp, MatchesReferenceAcrossBlockBoundaries) {
  expect_attention_matches_reference(2, 2, 8);
  expect_attention_matches_reference(17, 1, 64);
  expect_attention_matches_reference(48, 48, 80);
  expect_attention_matches_reference(197, 197, 64);
  expect_attention_matches_reference(1025, 1025, 64);
}

TEST_P(AttentionOp, WindowAttentionMatchesReference) {
  for (const auto& [window_count, token_count] : {std::pair(1, 49), {4, 49}, {2, 9}, {2, 81}}) {
    SCOPED_TRACE(token_count);
    constexpr int64_t head_count = 3;
    constexpr int64_t head_dim = 32;
    const at::Tensor qkv = create_input("qkv", {2L * window_count, token_count, 3 * head_count * head_dim}, 4);
    const at::Tensor bias = create_input("bias", {window_count, head_count, token_count, token_count}, 4, at::kFloat);
    const auto run_reference = [&](const Tensors& inputs) {
      const Tensors projections = inputs[0].unflatten(2, {3, head_count, head_dim}).permute({2, 0, 3, 1, 4}).unbind();
      const at::Tensor scores = projections[0].matmul(projections[1].mT()) / std::sqrt(head_dim);
      return (scores + inputs[1].repeat({2, 1, 1, 1})).softmax(3).matmul(projections[2]).transpose(1, 2).flatten(2);
    };
    expect_matches_reference(
        get_backend() == Backend::aten ? "window_attention" : "attention", {qkv, bias},
        [&] { return ops::window_attention(qkv, bias); }, run_reference);
  }
}

TEST_P(AttentionOp, FallsBackOnAtenForOddHeadDim) { expect_attention_matches_reference(17, 17, 7, Backend::aten); }

TEST_P(AttentionOp, PropagatesNan) {
  const at::Tensor qkv = create_input("x", {1, 9, 48}, 1).detach();
  qkv[0][3][20] = NAN;
  const KernelTrace trace;
  EXPECT_TRUE(ops::attention(qkv, 2, 9).isnan().any().item<bool>());
  EXPECT_TRUE(trace.has_call(get_backend(), "attention"));
}

INSTANTIATE_TEST_SUITE_P(Backends, AttentionOp, list_gemm_backends_and_dtypes(), format_backend_and_dtype);

}  // namespace
}  // namespace cxrsev::ops
