// Runs ViTs through the fused operators: on a GPU if there is one, and otherwise on the emulator.
#include "cxrsev/ops/fused_ops.hpp"
#include "cxrsev/ops/kernel_trace.hpp"
#include "models/architectures/vit.hpp"
#include "support/tensors.hpp"

namespace cxrsev {
namespace {

class FusedVit : public testing::TestWithParam<VitConfig::Family> {};

TEST_P(FusedVit, LogitsAndGradientsMatchFp32) {
  const auto model =
      define_vit("small", {16, 64, 2, 1, GetParam()}, "").create_model({.image_size = 32, .output_count = 3});
  for (const auto& [name, tensor] : model->state_dict()) tensor.detach().copy_(create_scaled_weight(name, tensor));
  model->to(get_test_device());
  const auto compute_results = [&](at::ScalarType dtype) {
    model->zero_grad();
    TensorMap results{{"logits", model->forward(create_seeded_images("images", 32), {.compute_dtype = dtype})}};
    compute_reference_loss(results["logits"]).backward();
    for (const auto& item : model->named_parameters()) results[item.key()] = item.value().grad();
    return results;
  };
  const TensorMap expected_results = compute_results(at::kFloat);

  const ops::GpuEmulationGuard emulation;
  const ops::KernelTrace trace;
  for (const auto& [name, actual] : compute_results(at::kHalf)) {
    const at::Tensor& expected = expected_results.at(name);
    EXPECT_LT(((actual - expected).norm() / expected.norm()).item<double>(), 1e-2) << name;
  }
  for (const char* kernel_name : {"add_layer_norm", "mixed_precision_linear", "fused_attention", "bias_gelu"}) {
    EXPECT_TRUE(trace.has_call(ops::Backend::cuda, kernel_name)) << kernel_name;
    EXPECT_FALSE(trace.has_call(ops::Backend::aten, kernel_name)) << kernel_name;
  }
}

INSTANTIATE_TEST_SUITE_P(Families, FusedVit,
                         testing::Values(VitConfig::Family::plain, VitConfig::Family::dinov2,
                                         VitConfig::Family::dinov3));

}  // namespace
}  // namespace cxrsev
