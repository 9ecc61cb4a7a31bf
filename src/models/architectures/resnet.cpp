#include "resnet.hpp"

namespace cxrsev {

class ResNetEncoder::Block : public torch::nn::Module {
 public:
  Block(const ResNetConfig& config, int64_t in_channels, int64_t base_channels, int64_t stride) {
    const int64_t out_channels = config.get_out_channels(base_channels);
    const auto add_conv = [&](const ConvOptions& options) {
      const std::string suffix = std::to_string(layers_.size() + 1);
      layers_.emplace_back(*this, "conv" + suffix, "bn" + suffix, options, Activation::relu);
    };
    if (config.bottleneck) {
      add_conv({in_channels, base_channels});
      add_conv({base_channels, base_channels, {3, 3}, stride});
      add_conv({base_channels, out_channels});
    } else {
      add_conv({in_channels, base_channels, {3, 3}, stride});
      add_conv({base_channels, base_channels, {3, 3}});
    }
    if (in_channels != out_channels)
      shortcut_.emplace(*this, "downsample.0", "downsample.1", ConvOptions{in_channels, out_channels, {1, 1}, stride},
                        std::nullopt);
  }

  at::Tensor forward(const at::Tensor& x) const {
    at::Tensor y = x;
    for (size_t i = 0; i + 1 < layers_.size(); ++i) y = layers_[i].forward(y);
    return layers_.back().forward(y, shortcut_ ? shortcut_->forward(x) : x);
  }

 private:
  std::vector<ConvNormAct> layers_;
  std::optional<ConvNormAct> shortcut_;
};

ResNetEncoder::ResNetEncoder(torch::nn::Module& parent, const ResNetConfig& config)
    : stem_(parent, "conv1", "bn1", {3, 64, {7, 7}, 2}, Activation::relu) {
  int64_t in_channels = 64;
  for (int stage_index = 0; stage_index < 4; ++stage_index) {
    const int64_t base_channels = 64 << stage_index;
    for (int i = 0; i < config.depths[stage_index]; ++i, in_channels = config.get_out_channels(base_channels)) {
      stages_[stage_index].push_back(add_layer<Block>(parent, fmt::format("layer{}.{}", stage_index + 1, i), config,
                                                      in_channels, base_channels, i == 0 && stage_index > 0 ? 2 : 1));
    }
  }
}

std::vector<at::Tensor> ResNetEncoder::forward(const at::Tensor& rgb_images) const {
  std::vector<at::Tensor> feature_maps{stem_.forward(rgb_images)};
  at::Tensor x = ops::max_pool2d(feature_maps.front(), 3, 2, 1);
  for (const auto& stage : stages_) {
    for (const auto& block : stage) x = block->forward(x);
    feature_maps.push_back(x);
  }
  return feature_maps;
}

namespace {

class ResNet : public Model {
 public:
  ResNet(const ResNetConfig& config, const ModelSpec& spec)
      : Model(spec), encoder_(*this, config), head_(*this, config.get_out_channels(512), spec, "fc") {}

  at::Tensor forward(const at::Tensor& images, const ForwardContext& context) override {
    const at::Tensor x = encoder_.forward(gray_to_normalized_rgb(images, spec(), context.compute_dtype)).back();
    return head_.forward(prepare_head_input(context.capture_features(x), spec()), context.generator);
  }

 private:
  ResNetEncoder encoder_;
  Head head_;
};

Architecture define_resnet(const std::string& name, const ResNetConfig& config) {
  return {.name = name,
          .default_weights = get_resnet_hub_id(name),
          .create_model = [config](const ModelSpec& spec) { return std::make_shared<ResNet>(config, spec); },
          .import_weights = import_imagenet_weights,
          .traits = {.min_image_size = min_convnet_image_size},
          .head_name = "fc",
          .uses_kaiming_init = true};
}

}  // namespace

// NOLINTNEXTLINE(misc-use-internal-linkage): registry.cpp declares it
Architecture define_resnet18() { return define_resnet("resnet18", resnet18_config); }

// NOLINTNEXTLINE(misc-use-internal-linkage): registry.cpp declares it
Architecture define_resnet50() { return define_resnet("resnet50", {.depths = {3, 4, 6, 3}, .bottleneck = true}); }

}  // namespace cxrsev
