#include <regex>

#include "cxrsev/models/saliency.hpp"
#include "cxrsev/models/weights/pretrained.hpp"
#include "support/severity.hpp"
#include "support/zoo.hpp"

namespace cxrsev {
namespace {

class Dino : public testing::TestWithParam<std::string> {};

TEST_P(Dino, MatchesReferenceFeaturesAndGradients) {
  const Json& expected = get_severity_reference("checkpoints")[GetParam()];
  const TemporaryDirectory temp_directory;
  write_safetensors(temp_directory / "model.safetensors", create_seeded_checkpoint(expected["shapes"]));
  const auto model =
      load_pretrained_model({expected["model"], expected["image_size"]}, temp_directory / "model.safetensors", 1).model;
  model->to(get_test_device());
  const at::Tensor features = dynamic_cast<EncoderHeadModel&>(*model)
                                  .forward_features(create_seeded_images("images", expected["image_size"]), {})
                                  .flatten(1);
  EXPECT_LT(compute_max_abs_diff(features.slice(1, 0, {}, 48), expected["features"]), 2e-5);
  if (!expected.contains("gradients")) return;

  compute_reference_loss(features.slice(1, 0, 3) + features.slice(1, -3)).backward();
  expect_gradients(*model, expected["gradients"], 1e-4, [&](const std::string& name) {
    const std::string group_name = std::regex_replace(name, std::regex(R"(\.\d+\.)"), ".N.");
    return expected["gradients"].contains(group_name) ? group_name : "";
  });
}

INSTANTIATE_TEST_SUITE_P(Checkpoints, Dino,
                         testing::Values("timm_dinov2_s", "timm_dinov3_s", "transformers_dinov2_s",
                                         "transformers_dinov3_s"),
                         get_model_test_name);
INSTANTIATE_TEST_SUITE_P(SlowCheckpoints, Dino, testing::Values("timm_dinov2_b"), get_model_test_name);

TEST(DinoSaliency, ExcludesRegisterTokens) {
  const auto model = create_random_init_model({.name = "dinov3_s", .image_size = 48}, 1);
  ActivationCapture capture{.capture_attention = true};
  const at::Tensor outputs = model->forward(at::rand({1, 1, 48, 48}), {.capture = &capture});
  EXPECT_EQ(compute_grad_cam(outputs, capture).sizes(), at::IntArrayRef({1, 2, 3, 3}));
  EXPECT_EQ(compute_attention_rollout(capture).sizes(), at::IntArrayRef({1, 1, 3, 3}));
}

}  // namespace
}  // namespace cxrsev
