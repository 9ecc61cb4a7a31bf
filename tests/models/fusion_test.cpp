#include "cxrsev/models/weights/pretrained.hpp"
#include "support/tensors.hpp"

namespace cxrsev {
namespace {

class Fusion : public testing::Test {
 protected:
  static std::shared_ptr<Model> create_fusion_model(bool fuses_mask, bool fuses_zones) {
    auto model = build_model({.name = "tmf_rse",
                              .image_size = 64,
                              .output_count = 4,
                              .encoder = "vit_micro_8",
                              .fuses_mask = fuses_mask,
                              .zone_embedding_dim = fuses_zones ? 24 : 0});
    for (const auto& [key, tensor] : model->state_dict()) tensor.detach().copy_(create_scaled_weight(key, tensor));
    model->to(get_test_device());
    return model;
  }

  // Runs `model` on seeded inputs. The input of `perturbed_modality` is generated from a different seed.
  static at::Tensor compute_outputs(Model& model, const std::string& perturbed_modality = "") {
    const auto get_seed_name = [&](const std::string& modality) {
      return modality == perturbed_modality ? "another" : modality;
    };
    const at::Tensor masks =
        create_seeded_images(get_seed_name("mask"), 8).round().repeat_interleave(8, 2).repeat_interleave(8, 3);
    return model.forward(
        create_seeded_images(get_seed_name("image"), 64),
        {.masks = masks,
         .zone_embeddings = create_seeded_tensor(get_seed_name("zones"), {2, 3, 24}).to(get_test_device())});
  }
};

TEST_F(Fusion, OnlyEnabledModalitiesAffectOutput) {
  for (const bool fuses_mask : {false, true}) {
    for (const bool fuses_zones : {false, true}) {
      const auto model = create_fusion_model(fuses_mask, fuses_zones);
      const auto affects_output = [&](const char* modality) {
        return compute_max_abs_diff(compute_outputs(*model), compute_outputs(*model, modality)) > 1e-4;
      };
      EXPECT_TRUE(affects_output("image"));
      EXPECT_EQ(affects_output("mask"), fuses_mask);
      EXPECT_EQ(affects_output("zones"), fuses_zones);
    }
  }
}

TEST_F(Fusion, EachSubmoduleAffectsOutput) {
  const at::Tensor baseline_outputs = compute_outputs(*create_fusion_model(true, true));
  // Zero weights make each layer constant: its bias saturates a gate, or a zero bias removes its output.
  for (const auto& [layer_name, bias] : {std::pair{"semantic_gate.fc2", 30},
                                         {"confidence.fc2", 30},
                                         {"image_attention.proj", 0},
                                         {"zone_attention.proj", 0},
                                         {"structural_stage.fc2", 0},
                                         {"semantic_stage.fc2", 0},
                                         {"synergy.gate", -30}}) {
    const auto model = create_fusion_model(true, true);
    const std::string name = std::string("head.fusion.") + layer_name;
    model->state_dict().at(name + ".weight").detach().zero_();
    model->state_dict().at(name + ".bias").detach().fill_(bias);
    EXPECT_GT(compute_max_abs_diff(compute_outputs(*model), baseline_outputs), 1e-3) << layer_name;
  }
}

TEST_F(Fusion, ZeroMaskConfidenceMakesAttentionUniform) {
  const auto has_query_gradient = [](double confidence_logit) {
    const auto model = create_fusion_model(true, true);
    model->state_dict().at("head.fusion.confidence.fc2.bias").detach().fill_(confidence_logit);
    compute_outputs(*model).sum().backward();
    return model->state_dict().at("head.fusion.image_attention.q.weight").grad().abs().max().item<double>() > 1e-9;
  };
  EXPECT_TRUE(has_query_gradient(50));
  EXPECT_FALSE(has_query_gradient(-50));
}

TEST(SeverityModels, Bf16ApproximatesFp32AndHasFiniteGradients) {
  for (const ModelSpec& spec :
       {ModelSpec{.name = "unet", .image_size = 64}, ModelSpec{.name = "dinov2_s", .image_size = 64},
        ModelSpec{.name = "tmf_rse",
                  .image_size = 64,
                  .encoder = "dinov3_s",
                  .fuses_mask = true,
                  .zone_embedding_dim = 24}}) {
    const auto model = create_random_init_model(spec, 1);
    model->to(get_test_device());
    const auto compute_outputs = [&](at::ScalarType dtype) {
      return model->forward(create_seeded_images("images", 64),
                            {.compute_dtype = dtype,
                             .masks = create_seeded_images("masks", 64),
                             .zone_embeddings = create_seeded_tensor("zones", {2, 3, 24}).to(get_test_device())});
    };
    const at::Tensor fp32_outputs = compute_outputs(at::kFloat);
    const at::Tensor bf16_outputs = compute_outputs(at::kBFloat16);
    EXPECT_LT((bf16_outputs - fp32_outputs).norm().item<double>(), 0.25 * fp32_outputs.norm().item<double>())
        << spec.name;
    bf16_outputs.square().sum().backward();
    for (const auto& item : model->named_parameters())
      EXPECT_TRUE(item.value().grad().isfinite().all().item<bool>()) << item.key();
  }
}

TEST(Unet, OutputsOneLogitPerPixelForEvenAndOddSizes) {
  for (const int image_size : {64, 75}) {
    const auto model = create_random_init_model({.name = "unet", .image_size = image_size}, 1);
    EXPECT_EQ(model->forward(at::rand({2, 1, image_size, image_size}), {}).sizes(),
              at::IntArrayRef({2, image_size, image_size}));
  }
}

}  // namespace
}  // namespace cxrsev
