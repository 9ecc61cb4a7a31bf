#include "cxrsev/ops/packed_weight_cache.hpp"

#include <ATen/ATen.h>
#include <gtest/gtest.h>

namespace cxrsev::ops {
namespace {

TEST(PackedWeightCache, PacksOncePerLayoutDtypeAndWeightVersion) {
  const at::Tensor weight = at::ones({2});
  PackedWeightCache cache;
  int pack_count = 0;
  const auto pack_weight = [&] { return ++pack_count; };
  EXPECT_EQ(cache.get_or_pack(weight, "linear", at::kFloat, pack_weight), 1);
  EXPECT_EQ(cache.get_or_pack(weight, "linear", at::kBFloat16, pack_weight), 2);
  EXPECT_EQ(cache.get_or_pack(weight, "winograd", at::kFloat, pack_weight), 3);
  EXPECT_EQ(cache.get_or_pack(weight, "linear", at::kFloat, pack_weight), 1);

  weight.add_(1);
  EXPECT_EQ(cache.get_or_pack(weight, "linear", at::kFloat, pack_weight), 4);
  weight.set_data(at::zeros({2}));
  EXPECT_EQ(cache.get_or_pack(weight, "linear", at::kFloat, pack_weight), 5);
}

TEST(PackedWeightCache, InferenceEntryIsNotReusedWhenGradientIsNeeded) {
  const at::Tensor weight = at::ones({2}).requires_grad_();
  PackedWeightCache cache;
  const auto get_cast_weight = [&] {
    return cache.get_or_pack_for_inference(weight, "cast", at::kBFloat16, [&] { return weight.to(at::kBFloat16); });
  };
  {
    const at::NoGradGuard no_grad;
    EXPECT_TRUE(get_cast_weight().is_same(get_cast_weight()));
  }
  EXPECT_TRUE(get_cast_weight().requires_grad());
}

}  // namespace
}  // namespace cxrsev::ops
