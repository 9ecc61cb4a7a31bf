// Implements the architecture registry. To add an architecture, define a function that returns its Architecture in a
// new file in architectures/, then declare and list that function here.
#include "cxrsev/models/registry.hpp"

#include "cxrsev/core/error.hpp"
#include "models/architectures/architecture.hpp"
#include "models/architectures/vit.hpp"

namespace cxrsev {

// NOLINTBEGIN(readability-redundant-declaration): in a unity build, the definitions precede these declarations
Architecture define_vgg16();
Architecture define_resnet18();
Architecture define_resnet50();
Architecture define_densenet121();
Architecture define_inception_v3();
Architecture define_efficientnet_b4();
Architecture define_efficientnet_v2_s();
Architecture define_convnext_tiny();
Architecture define_swin_t();
Architecture define_unet();
Architecture define_tmf_rse();
// NOLINTEND(readability-redundant-declaration)

namespace {

const std::vector<Architecture>& get_architecture_registry() {
  static const std::vector<Architecture> architectures{
      // A VitConfig is {patch_size, embed_dim, depth, head_count, family}.
      define_vit("vit_ti_16", {16, 192, 12, 3}, "timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k"),
      define_vit("vit_s_16", {16, 384, 12, 6}, "timm/vit_small_patch16_224.augreg_in21k_ft_in1k"),
      define_vit("vit_b_16", {16, 768, 12, 12}, "timm/vit_base_patch16_224.orig_in21k"),
      define_vit("vit_b_32", {32, 768, 12, 12}, "timm/vit_base_patch32_224.orig_in21k"),
      define_vit("vit_l_16", {16, 1024, 24, 16}, "timm/vit_large_patch16_224.orig_in21k"),
      define_vit("vit_l_32", {32, 1024, 24, 16}, "timm/vit_large_patch32_224.orig_in21k"),
      // This model has 10,000 parameters, so that a pipeline can be tested in seconds.
      define_vit("vit_micro_8", {8, 16, 2, 2}, ""),
      define_vit("dinov2_s", {14, 384, 12, 6, VitConfig::Family::dinov2}, "facebook/dinov2-small"),
      define_vit("dinov2_b", {14, 768, 12, 12, VitConfig::Family::dinov2}, "facebook/dinov2-base"),
      define_vit("dinov3_s", {16, 384, 12, 6, VitConfig::Family::dinov3}, "timm/vit_small_patch16_dinov3.lvd1689m"),
      define_vgg16(),
      define_resnet18(),
      define_resnet50(),
      define_densenet121(),
      define_inception_v3(),
      define_efficientnet_b4(),
      define_efficientnet_v2_s(),
      define_convnext_tiny(),
      define_swin_t(),
      define_unet(),
      define_tmf_rse(),
  };
  return architectures;
}

}  // namespace

ModelSpec create_model_spec(const Config& config, size_t output_count, int zone_embedding_dim) {
  const ModelConfig& model = config.model;
  const bool is_multimodal = get_model_traits(model.name).is_multimodal;
  const auto uses_modalities = [&](Modalities modalities) {
    return is_multimodal && (model.modalities == modalities || model.modalities == Modalities::image_mask_vlm);
  };
  const bool is_dense = model.objective == "extent";
  return {.name = model.name,
          .image_size = config.data.image_size,
          .output_count = is_dense ? ModelSpec::dense_output_count : static_cast<int>(output_count),
          .head = model.head,
          .frozen = model.frozen.value_or(is_multimodal),
          .lung_masked = config.data.lung_masked,
          .dense = is_dense,
          .encoder = is_multimodal ? model.encoder : "",
          .fuses_mask = uses_modalities(Modalities::image_mask),
          .zone_embedding_dim = uses_modalities(Modalities::image_vlm) ? zone_embedding_dim : 0};
}

Strings list_model_names() {
  Strings names;
  for (const Architecture& architecture : get_architecture_registry()) names.push_back(architecture.name);
  return names;
}

const Architecture& find_architecture(const std::string& name) {
  const auto index = find_index(list_model_names(), name);
  if (!index) throw InputError("model.name must be one of {}, not '{}'", join(list_model_names()), name);
  return get_architecture_registry()[*index];
}

const ModelTraits& get_model_traits(const std::string& name) { return find_architecture(name).traits; }

void check_model_config(const Config& config) {
  const std::string& name = config.model.name;
  const ModelTraits& traits = get_model_traits(name);
  if (config.data.image_size < traits.min_image_size) {
    throw InputError("{} requires a data.image_size of at least {}, not {}", name, traits.min_image_size,
                     config.data.image_size);
  }
  if (config.train.token_drop > 0 && !traits.supports_token_drop)
    throw InputError("train.token_drop requires a ViT with learned position embeddings, not {}", name);
  if (config.model.frozen == true && !traits.is_vit)
    throw InputError("model.frozen requires a ViT or DINO model, not {}", name);
  if ((traits.is_multimodal || traits.is_segmentation) && config.model.head.layers > 1)
    throw InputError("{} has a fixed head, so model.head_layers must be 1, not {}", name, config.model.head.layers);

  if (const int64_t patch_size = find_architecture(name).vit_config.patch_size;
      config.model.objective == "extent" && patch_size > 0 && config.data.image_size % patch_size != 0) {
    throw InputError("model.objective=extent with {} requires a data.image_size that is a multiple of {}, not {}", name,
                     patch_size, config.data.image_size);
  }
  const ModelConfig defaults;
  if (!traits.is_multimodal &&
      (config.model.encoder != defaults.encoder || config.model.modalities != defaults.modalities))
    throw InputError("model.encoder and model.modalities require a multimodal model such as tmf_rse, not {}", name);
  Strings encoder_names;
  for (const Architecture& architecture : get_architecture_registry()) {
    if (architecture.vit_config.depth > 0) encoder_names.push_back(architecture.name);
  }
  if (!contains(encoder_names, config.model.encoder))
    throw InputError("model.encoder must be one of {}, not '{}'", join(encoder_names), config.model.encoder);
}

const std::string& get_default_weights(const std::string& name) {
  const std::string& hub_id = find_architecture(name).default_weights;
  if (hub_id.empty()) throw InputError("{} has no pretrained weights; set model.weights to none, or to a path", name);
  return hub_id;
}

bool is_head_tensor(const ModelSpec& spec, const std::string& name) {
  return name.starts_with(find_architecture(spec.name).head_name + ".") || name.starts_with("pre_head.");
}

std::shared_ptr<Model> build_model(const ModelSpec& spec) {
  auto model = find_architecture(spec.name).create_model(spec);
  for (const auto& item : model->named_parameters())
    item.value().requires_grad_(!spec.frozen || is_head_tensor(spec, item.key()));
  return model;
}

}  // namespace cxrsev
