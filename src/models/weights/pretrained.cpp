#include "cxrsev/models/weights/pretrained.hpp"

#include <ATen/ATen.h>
#include <ATen/CPUGeneratorImpl.h>

#include <nlohmann/json.hpp>

#include "cxrsev/core/error.hpp"
#include "cxrsev/core/random.hpp"
#include "models/architectures/architecture.hpp"

namespace cxrsev {
namespace {

constexpr const char* pretrained_config_key = "cxrsev_settings";

at::Tensor create_initial_tensor(const Architecture& architecture, const std::string& name, at::IntArrayRef shape,
                                 uint64_t seed) {
  if (name.ends_with(".bias") || name.ends_with(".running_mean") || shape.empty()) return at::zeros(shape);
  if (name.ends_with(".gamma")) return at::full(shape, 1e-6);  // LayerScale: the block starts near the identity
  if (shape.size() == 1) return at::ones(shape);               // a norm layer's weight or running_var
  const bool is_kaiming = architecture.uses_kaiming_init && shape.size() == 4;
  const double standard_deviation =
      is_kaiming ? std::sqrt(2 / static_cast<double>(shape[1] * shape[2] * shape[3])) : 0.02;
  return at::empty(shape).normal_(0, standard_deviation, at::detail::createCPUGenerator(derive_seed(seed, name)));
}

// Returns the checkpoint's config under the key names of the transformers library.
Json read_pretrained_config(const fs::path& weights_file, const SafetensorsMetadata& metadata) {
  if (metadata.contains(pretrained_config_key))
    return parse_json(metadata.at(pretrained_config_key), weights_file.string());
  Json pretrained_config = Json::object();
  for (const char* name : {"config.json", "preprocessor_config.json"}) {
    const fs::path config_file = weights_file.parent_path() / name;
    if (file_exists(config_file)) pretrained_config.update(read_json(config_file));
  }
  if (const Json timm_config = pretrained_config.value("pretrained_cfg", Json());
      timm_config.contains("mean") && timm_config.contains("std")) {
    pretrained_config["image_mean"] = timm_config["mean"];
    pretrained_config["image_std"] = timm_config["std"];
  }
  if (!pretrained_config.value("do_normalize", true)) {
    pretrained_config["image_mean"] = {0, 0, 0};
    pretrained_config["image_std"] = {1, 1, 1};
  }
  return pretrained_config;
}

// Returns the checkpoint's tensors under the model's names, and sets the checkpoint's normalization in `spec`.
TensorMap import_checkpoint(const SafetensorsFile& file, const fs::path& weights_file, ModelSpec& spec) {
  try {
    const Json pretrained_config = read_pretrained_config(weights_file, file.metadata);
    TensorMap tensors = find_architecture(spec.name).import_weights(file.tensors, pretrained_config, spec);
    spec.pixel_mean = pretrained_config.value("image_mean", spec.pixel_mean);
    spec.pixel_std = pretrained_config.value("image_std", spec.pixel_std);
    spec.norm_epsilon = pretrained_config.value("layer_norm_eps", spec.norm_epsilon);
    return tensors;
  } catch (const Json::exception& error) {
    throw InputError("invalid model config for {}: {}", weights_file.string(), error.what());
  }
}

}  // namespace

TensorMap import_tensorflow_weights(const TensorMap& checkpoint, const Json& /*pretrained_config*/,
                                    ModelSpec& /*spec*/) {
  // Inception's auxiliary head is used only in pretraining, and Swin recomputes its mask and index buffers.
  TensorMap tensors = checkpoint;
  std::erase_if(tensors, [](const auto& entry) {
    const std::string& name = entry.first;
    return name.starts_with("AuxLogits.") || name.ends_with(".attn_mask") || name.ends_with(".relative_position_index");
  });
  return tensors;
}

TensorMap import_imagenet_weights(const TensorMap& checkpoint, const Json& pretrained_config, ModelSpec& spec) {
  spec.pixel_mean = imagenet_mean;
  spec.pixel_std = imagenet_std;
  return import_tensorflow_weights(checkpoint, pretrained_config, spec);
}

std::shared_ptr<Model> create_random_init_model(const ModelSpec& spec, uint64_t seed) {
  auto model = build_model(spec);
  const Architecture& architecture = find_architecture(spec.name);
  for (const auto& [name, tensor] : model->state_dict())
    tensor.detach().copy_(create_initial_tensor(architecture, name, tensor.sizes(), seed));
  return model;
}

PretrainedModel load_pretrained_model(ModelSpec spec, const fs::path& weights_file, uint64_t seed) {
  const SafetensorsFile file = read_safetensors(weights_file);
  TensorMap source = import_checkpoint(file, weights_file, spec);
  auto model = build_model(spec);
  const TensorMap target = model->state_dict();

  const Architecture& architecture = find_architecture(spec.name);

  const auto get_head_shapes = [&](const TensorMap& tensors) {
    std::map<std::string, std::vector<int64_t>> shapes;
    for (const auto& [name, tensor] : tensors) {
      if (is_head_tensor(spec, name)) shapes[name] = tensor.sizes().vec();
    }
    return shapes;
  };
  if (get_head_shapes(source) != get_head_shapes(target)) {
    std::erase_if(source, [&](const auto& entry) { return is_head_tensor(spec, entry.first); });
    for (const auto& [name, shape] : get_head_shapes(target))
      source[name] = create_initial_tensor(architecture, name, shape, seed);
  }
  load_state_dict(source, target, fmt::format("{} (as {})", weights_file.string(), spec.name));
  return {.model = model, .weights_checksum = file.checksum};
}

void save_model(const ModelSpec& spec, const TensorMap& weights, const fs::path& path) {
  const Json pretrained_config{
      {"image_mean", spec.pixel_mean}, {"image_std", spec.pixel_std}, {"layer_norm_eps", spec.norm_epsilon}};
  write_safetensors(path, weights, {{pretrained_config_key, format_json(pretrained_config)}});
}

}  // namespace cxrsev
