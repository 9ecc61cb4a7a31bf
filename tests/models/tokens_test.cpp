#include "cxrsev/models/layers/layers.hpp"
#include "support/tensors.hpp"

namespace cxrsev {
namespace {

TEST(Tokens, DropSamplesDistinctTokensIndependentlyPerImage) {
  const at::Tensor tokens = at::arange(40.0).view({1, 40, 1}).expand({2, 40, 3}).to(get_test_device());
  const at::Tensor kept_tokens = drop_tokens(tokens, 0.25, {}).cpu();
  ASSERT_EQ(kept_tokens.sizes(), at::IntArrayRef({2, 30, 3}));
  EXPECT_TRUE(kept_tokens.select(2, 0).equal(kept_tokens.select(2, 2)));
  EXPECT_EQ(std::get<0>(at::_unique(kept_tokens[0])).numel(), 30);
  EXPECT_FALSE(kept_tokens[0].equal(kept_tokens[1]));
  EXPECT_EQ(drop_tokens(tokens.narrow(1, 0, 4), 0.9, {}).size(1), 1);
}

TEST(Tokens, GridResizeMatchesAtenAntialiasedBilinear) {
  const at::Tensor embeddings = create_seeded_tensor("grid", {49, 5});
  const at::Tensor expected = at::_upsample_bilinear2d_aa(embeddings.t().reshape({1, 5, 7, 7}), {4, 4}, false);
  EXPECT_LT(
      compute_max_abs_diff(resize_embedding_grid(embeddings.to(get_test_device()), 4), expected.reshape({5, 16}).t()),
      1e-6);
}

}  // namespace
}  // namespace cxrsev
