#include "support/zoo.hpp"
#include "cxrsev/ops/cpu_precision.hpp"

#include "cxrsev/models/saliency.hpp"
#include "cxrsev/models/weights/pretrained.hpp"
#include "support/backends.hpp"

namespace cxrsev {
namespace {

class Zoo : public testing::TestWithParam<std::string> {
 protected:
  static int get_small_image_size() { return std::max(64, get_model_traits(GetParam()).min_image_size); }
};

TEST_P(Zoo, MatchesTimmInTrainingAndEvaluation) {
  const Json& expected = get_zoo_reference(GetParam())["seeded"];
  expect_timm_parity(*create_scaled_model(GetParam()), expected);
  if (has_relu_activations(GetParam())) expect_timm_parity(*create_scaled_model(GetParam()), expected, at::kDouble);
}

TEST_P(Zoo, MatchesParameterCountAndFvcoreFlops) {
  const auto model = build_model({.name = GetParam(), .image_size = get_model_traits(GetParam()).default_image_size});
  const Json& expected = get_zoo_reference(GetParam());
  EXPECT_EQ(model->count_parameters(), expected["parameters"]);
  // The tolerance covers the final average pooling, which fvcore also counts.
  EXPECT_NEAR(model->count_flops().gflops() * 1e9 / expected["flops"].get<double>(), 1, 1e-4);
}

TEST_P(Zoo, Bf16ApproximatesFp32) {
  const auto model = create_scaled_model(GetParam());
  const at::Tensor images = create_seeded_images("images", get_small_image_size());
  const at::NoGradGuard no_grad;
  const at::Tensor logits = model->forward(images, {});
  const auto max_logit = logits.abs().max().item<double>();
  EXPECT_LT(compute_max_abs_diff(model->forward(images, {.compute_dtype = at::kBFloat16}), logits), 0.1 * max_logit);
}

TEST_P(Zoo, CpuKernelsMatchAtenFallback) {
  const bool is_transformer = GetParam() == "swin_t" || GetParam() == "vit_ti_16";
  const ops::Backend backend = is_transformer ? ops::Backend::avx512 : ops::Backend::avx2;
  SKIP_WITHOUT_CPU_SUPPORT(backend, at::kFloat);
  const auto model = create_scaled_model(GetParam());
  model->to(at::kCPU);
  const at::Tensor images = create_seeded_images("images", get_small_image_size()).cpu();
  const at::NoGradGuard no_grad;
  const auto compute_logits = [&](bool expects_kernel_call) {
    const ops::KernelTrace trace;
    at::Tensor logits = model->forward(images, {});
    EXPECT_EQ(trace.has_call(backend, "linear") || trace.has_call(backend, "batch_norm"), expects_kernel_call);
    return logits;
  };
  const at::Tensor kernel_logits = compute_logits(/*expects_kernel_call=*/true);
  const AtenFallbackGuard fallback_guard;
  EXPECT_LT(compute_max_abs_diff(compute_logits(/*expects_kernel_call=*/false), kernel_logits),
            1e-4 * kernel_logits.abs().max().item<double>());
}

TEST_P(Zoo, Int16ApproximatesFp32) {
  SKIP_WITHOUT_CPU_SUPPORT(ops::Backend::avx2, at::kFloat);
  const auto model = create_scaled_model(GetParam());
  model->to(at::kCPU);
  const at::Tensor images = create_seeded_images("images", get_small_image_size()).cpu();
  const at::NoGradGuard no_grad;
  const at::Tensor fp32_logits = model->forward(images, {});
  const ops::Int16GemmGuard int16_guard(/*enable=*/true);
  EXPECT_THAT(compute_max_abs_diff(model->forward(images, {}), fp32_logits) / fp32_logits.abs().max().item<double>(),
              testing::AllOf(testing::Gt(0), testing::Lt(5e-3)));
}

TEST_P(Zoo, HasFiniteGradientsForOneSmallImageAfterRandomInit) {
  const int image_size = get_small_image_size();
  const auto model = create_random_init_model({.name = GetParam(), .image_size = image_size}, 1);
  model->to(get_test_device());
  model->forward(create_seeded_images("images", image_size).slice(0, 0, 1), {.compute_dtype = at::kBFloat16})
      .sum()
      .backward();
  for (const auto& [name, tensor] : model->state_dict()) {
    EXPECT_TRUE((tensor.requires_grad() ? tensor.grad() : tensor).isfinite().all().item<bool>()) << name;
  }
}

TEST_P(Zoo, GradCamMatchesPytorchGradCam) {
  const auto model = create_scaled_model(GetParam());
  const int image_size = model->spec().image_size;
  ActivationCapture capture;
  const at::Tensor logits = model->forward(create_seeded_images("images", image_size), {.capture = &capture});
  const Json& expected = get_zoo_reference(GetParam())["grad_cam"];
  std::vector<at::Tensor> samples;
  for (const at::Tensor& map : compute_grad_cam(logits, capture).select(1, expected["class"].get<int>()).unbind()) {
    const int step = (image_size - 1) / 4;
    samples.push_back(normalize_saliency_map(resize_saliency_map(map, image_size), /*subtract_min=*/true)
                          .slice(0, 0, image_size, step)
                          .slice(1, 0, image_size, step));
  }
  EXPECT_GT(at::stack(samples).max().item<double>(), 0.3);
  EXPECT_LT(compute_max_abs_diff(at::stack(samples), expected["saliency"]), 1e-3);
}

INSTANTIATE_TEST_SUITE_P(Models, Zoo, testing::ValuesIn(select_fast_models(reference_model_names)),
                         get_model_test_name);
INSTANTIATE_TEST_SUITE_P(SlowModels, Zoo, testing::ValuesIn(select_slow_models(reference_model_names)),
                         get_model_test_name);

TEST(Rollout, MatchesTimmAttention) {
  ActivationCapture capture{.capture_attention = true};
  create_scaled_model("vit_ti_16")->forward(create_seeded_images("images", 96), {.capture = &capture});
  EXPECT_LT(compute_max_abs_diff(compute_attention_rollout(capture), get_zoo_reference("vit_ti_16")["rollout"]), 1e-6);
}

TEST(ZooCost, ParameterCountsMatchPaper) {
  const std::map<std::string, int64_t> expected_counts{{"inception_v3", 21'789'666},  {"vgg16", 134'268'738},
                                                       {"convnext_tiny", 27'821'666}, {"swin_t", 27'520'892},
                                                       {"resnet50", 23'512'130},      {"efficientnet_v2_s", 20'180'050},
                                                       {"densenet121", 6'955'906},    {"efficientnet_b4", 17'552'202}};
  for (const auto& [name, count] : expected_counts)
    EXPECT_EQ(build_model({.name = name})->count_parameters(), count) << name;
}

TEST(ZooConfig, RejectsUnsupportedOptions) {
  Config config{.data = {.image_size = 96}, .model = {.name = "inception_v3"}};
  EXPECT_THAT(capture_error_message([&] { check_model_config(config); }), HasSubstr("at least 107"));
  config.model.name = "resnet18";
  config.train.token_drop = 0.5;
  EXPECT_THAT(capture_error_message([&] { check_model_config(config); }), HasSubstr("requires a ViT"));
}

}  // namespace
}  // namespace cxrsev
