// These tests download published weights. They are skipped only if the hub is unavailable; any other error fails them.
#include "cxrsev/hub/hub.hpp"
#include "cxrsev/models/weights/pretrained.hpp"
#include "support/severity.hpp"
#include "support/zoo.hpp"

namespace cxrsev {
namespace {

TEST(NetworkHubWeights, GoogleVitMatchesTransformersLogits) {
  const std::string hub_id = "google/vit-base-patch16-224";
  fs::path weights_file;
  try {
    weights_file = fetch_hub_weights(hub_id, HubSettings::from_environment());
  } catch (const HubUnavailableError& error) {
    GTEST_SKIP() << error.what();
  }
  const at::NoGradGuard no_grad;
  for (const int image_size : {224, 512}) {
    const auto model = load_pretrained_model({"vit_b_16", image_size, 1000}, weights_file, 1).model;
    model->to(get_test_device());
    const at::Tensor logits = model->forward(create_seeded_images("images", image_size), {});
    EXPECT_LT(
        compute_max_abs_diff(logits.slice(1, 0, 1000, 50), get_vit_reference()[hub_id][std::to_string(image_size)]),
        1e-4)
        << image_size;
  }
}

TEST(NetworkHubWeights, Dinov2MatchesTransformersFeatures) {
  const at::NoGradGuard no_grad;
  for (const auto& [name, expected] : get_severity_reference("published").items()) {
    fs::path weights_file;
    try {
      weights_file = fetch_hub_weights(get_default_weights(name), HubSettings::from_environment());
    } catch (const HubUnavailableError& error) {
      GTEST_SKIP() << error.what();
    }
    const auto model = load_pretrained_model({name}, weights_file, 1).model;
    model->to(get_test_device());
    const at::Tensor features =
        dynamic_cast<EncoderHeadModel&>(*model).forward_features(create_seeded_images("images", 224), {});
    EXPECT_LT(compute_max_abs_diff(features.flatten(1).slice(1, 0, {}, 48), expected), 2e-4) << name;
  }
}

class PublishedWeights : public testing::TestWithParam<std::string> {};

TEST_P(PublishedWeights, MatchTimmLogitsAndGradients) {
  fs::path weights_file;
  try {
    weights_file = fetch_hub_weights(get_default_weights(GetParam()), HubSettings::from_environment());
  } catch (const HubUnavailableError& error) {
    GTEST_SKIP() << error.what();
  }
  const Json& expected = get_zoo_reference(GetParam());
  const auto model = load_pretrained_model({GetParam(), expected["image_size"], 1000}, weights_file, 1).model;
  expect_timm_parity(*model, expected["published"]);
}

INSTANTIATE_TEST_SUITE_P(Network, PublishedWeights, testing::ValuesIn(reference_model_names), get_model_test_name);

}  // namespace
}  // namespace cxrsev
