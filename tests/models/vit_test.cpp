#include <regex>

#include "cxrsev/models/weights/pretrained.hpp"
#include "cxrsev/ops/cpu_precision.hpp"
#include "support/backends.hpp"
#include "support/zoo.hpp"

namespace cxrsev {
namespace {

class Vit : public testing::TestWithParam<std::string> {};

TEST_P(Vit, MatchesTimmInLogitsAndGradients) {
  const Json& expected = get_vit_reference()["architectures"][GetParam()];
  const auto model = create_seeded_model(GetParam());
  EXPECT_EQ(model->count_parameters(), expected["parameters"]);
  const at::Tensor logits = model->forward(create_seeded_images("images", 64), {});
  EXPECT_LT(compute_max_abs_diff(logits, expected["logits"]), 2e-5);

  compute_reference_loss(logits).backward();
  expect_gradients(*model, expected["gradients"], 2e-5,
                   [](const std::string& name) { return std::regex_replace(name, std::regex(R"(\.\d+\.)"), ".N."); });
}

INSTANTIATE_TEST_SUITE_P(Vits, Vit, testing::ValuesIn(select_fast_models(reference_vit_names)), get_model_test_name);
INSTANTIATE_TEST_SUITE_P(SlowVits, Vit, testing::ValuesIn(select_slow_models(reference_vit_names)),
                         get_model_test_name);

at::Tensor concatenate_gradients(const Model& model) {
  std::vector<at::Tensor> gradients;
  for (const at::Tensor& parameter : model.parameters()) gradients.push_back(parameter.grad().flatten());
  return at::cat(gradients);
}

TEST(VitPrecision, CpuKernelGradientsMatchAtenFallback) {
  SKIP_WITHOUT_CPU_SUPPORT(ops::Backend::avx512, at::kFloat);
  const auto compute_gradients = [](ops::Backend expected_backend) {
    const auto model = create_seeded_model("vit_ti_16");
    model->to(at::kCPU);
    const ops::KernelTrace trace;
    const at::Tensor logits = model->forward(create_seeded_images("images", 64).cpu(), {});
    compute_reference_loss(logits.to(get_test_device())).backward();
    for (const char* kernel_name : {"linear", "layer_norm", "mlp", "attention"}) {
      EXPECT_TRUE(trace.has_call(expected_backend, kernel_name)) << kernel_name;
    }
    return concatenate_gradients(*model);
  };
  const at::Tensor kernel_gradients = compute_gradients(ops::Backend::avx512);
  const AtenFallbackGuard fallback_guard;
  const at::Tensor aten_gradients = compute_gradients(ops::Backend::aten);
  EXPECT_LT(compute_max_abs_diff(kernel_gradients, aten_gradients), 1e-5 * aten_gradients.abs().max().item<double>());
}

TEST(VitPrecision, Int16GradientsAreCloserToFp32ThanBf16Gradients) {
  SKIP_WITHOUT_CPU_SUPPORT(ops::Backend::avx2, at::kFloat);
  const auto compute_gradients = [](at::ScalarType compute_dtype, bool use_int16) {
    const auto model = create_seeded_model("vit_ti_16");
    model->to(at::kCPU);
    const ops::Int16GemmGuard int16_guard(use_int16);
    const at::Tensor logits =
        model->forward(create_seeded_images("images", 64).cpu(), {.compute_dtype = compute_dtype});
    compute_reference_loss(logits.to(get_test_device())).backward();
    return concatenate_gradients(*model);
  };
  const at::Tensor fp32_gradients = compute_gradients(at::kFloat, /*use_int16=*/false);
  const auto int16_error = (compute_gradients(at::kFloat, /*use_int16=*/true) - fp32_gradients).norm().item<double>();
  const auto bf16_error =
      (compute_gradients(at::kBFloat16, /*use_int16=*/false) - fp32_gradients).norm().item<double>();
  EXPECT_GT(int16_error, 1e-5 * fp32_gradients.norm().item<double>()) << "int16 was not used";
  EXPECT_LT(int16_error, bf16_error / 5);
}

TEST(VitPrecision, Bf16AndFp16ApproximateFp32) {
  const auto model = create_seeded_model("vit_ti_16");
  for (const at::ScalarType dtype : {at::kBFloat16, at::kHalf}) {
    const at::Tensor logits = model->forward(create_seeded_images("images", 64), {.compute_dtype = dtype});
    EXPECT_EQ(logits.scalar_type(), at::kFloat);
    EXPECT_THAT(compute_max_abs_diff(logits, get_vit_reference()["architectures"]["vit_ti_16"]["logits"]),
                AllOf(testing::Gt(1e-6), testing::Lt(0.02)));
  }
}

TEST(VitCost, MatchesPublishedParameterAndMacCounts) {
  const auto model = build_model({.name = "vit_b_16"});
  EXPECT_EQ(model->count_parameters(), 85'800'194);
  EXPECT_NEAR((model->count_flops().conv_linear_macs + model->count_flops().attention_macs) / 1e9, 17.56,
              0.005);  // the GMACs that torchvision publishes
}

TEST(Head, AppliesDropoutOnlyInTraining) {
  const auto model =
      create_random_init_model({.name = "vit_micro_8", .image_size = 16, .head = {3, 8, Activation::silu, 0.5}}, 1);
  EXPECT_EQ(model->state_dict().at("pre_head.1.weight").sizes(), at::IntArrayRef({8, 8}));
  const auto is_output_stochastic = [&] {
    const at::Tensor images = at::ones({8, 1, 16, 16});
    return !model->forward(images, {}).equal(model->forward(images, {}));
  };
  EXPECT_TRUE(is_output_stochastic());
  model->eval();
  EXPECT_FALSE(is_output_stochastic());
}

}  // namespace
}  // namespace cxrsev
