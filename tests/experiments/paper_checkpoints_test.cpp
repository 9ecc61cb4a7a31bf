#include "cxrsev/models/weights/pretrained.hpp"
#include "support/zoo.hpp"

namespace cxrsev {
namespace {

const Strings paper_vit_names{"vit_b_16", "vit_b_32", "vit_l_16", "vit_l_32"};

class PaperCheckpoint : public testing::TestWithParam<std::string> {};

TEST_P(PaperCheckpoint, LoadsTimmLayoutAndMatchesTimmFeatures) {
  const Json reference = read_json(get_source_path("tests/reference/paper_checkpoints.json"));
  const Json& checkpoint = reference["checkpoints"][GetParam()];
  EXPECT_EQ(get_default_weights(GetParam()), format_json_unquoted(checkpoint["id"]));
  EXPECT_FALSE(checkpoint["shapes"].contains("head.weight"));

  const TemporaryDirectory temp_directory;
  write_json(temp_directory / "config.json", checkpoint["config"]);
  write_safetensors(temp_directory / "model.safetensors",
                    create_seeded_checkpoint(checkpoint["shapes"], checkpoint["depth"]));

  const int image_size = reference["image_size"];
  const auto model = load_pretrained_model({GetParam(), image_size, 2}, temp_directory / "model.safetensors", 1).model;
  EXPECT_EQ(model->state_dict().at("head.weight").size(0), 2);
  model->to(get_test_device());
  const at::NoGradGuard no_grad;
  const at::Tensor features =
      dynamic_cast<EncoderHeadModel&>(*model).forward_features(create_seeded_images("images", image_size), {});
  EXPECT_LT(compute_max_abs_diff(features.flatten(1).slice(1, 0, {}, 64), checkpoint["features"]), 1e-4);
}

INSTANTIATE_TEST_SUITE_P(Vits, PaperCheckpoint, testing::ValuesIn(select_fast_models(paper_vit_names)),
                         get_model_test_name);
INSTANTIATE_TEST_SUITE_P(SlowVits, PaperCheckpoint, testing::ValuesIn(select_slow_models(paper_vit_names)),
                         get_model_test_name);

}  // namespace
}  // namespace cxrsev
