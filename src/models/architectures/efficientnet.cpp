// Implements EfficientNet-B4 and EfficientNetV2-S (Tan and Le 2019, 2021).
#include "architecture.hpp"
#include "cxrsev/models/layers/convolution.hpp"

namespace cxrsev {
namespace {

struct EfficientNetStageConfig {
  int depth = 0;
  int64_t out_channels = 0;
  int64_t kernel_size = 0;
  int64_t stride = 0;
  int64_t expansion_ratio = 0;
  bool is_fused = false;  // Fused-MBConv: one convolution replaces expansion and depthwise; no squeeze-excite
};

struct EfficientNetConfig {
  int64_t stem_channels = 0;
  std::vector<EfficientNetStageConfig> stages;
  int64_t feature_count = 0;
  ops::Padding padding = ops::Padding::symmetric;
  double norm_epsilon = 1e-5;
};

class MbConvBlock : public torch::nn::Module {
 public:
  MbConvBlock(const EfficientNetConfig& config, const EfficientNetStageConfig& stage, int64_t in_channels,
              int64_t stride)
      : has_shortcut_(stride == 1 && in_channels == stage.out_channels) {
    const auto add_conv = [&](const char* name, const ConvOptions& options,
                              std::optional<Activation> activation = Activation::silu) {
      layers_.emplace_back(*this, name, "bn" + std::to_string(layers_.size() + 1), options, activation,
                           config.norm_epsilon);
    };
    const bool has_expansion = stage.expansion_ratio > 1;
    const int64_t hidden_channels = in_channels * stage.expansion_ratio;
    const std::array kernel_size{stage.kernel_size, stage.kernel_size};
    if (stage.is_fused) {
      add_conv(has_expansion ? "conv_exp" : "conv", {in_channels, has_expansion ? hidden_channels : stage.out_channels,
                                                     kernel_size, stride, config.padding});
      if (!has_expansion) return;
    } else {
      if (has_expansion) add_conv("conv_pw", {in_channels, hidden_channels});
      add_conv("conv_dw", {hidden_channels, hidden_channels, kernel_size, stride, config.padding, /*depthwise=*/true});
      se_reduce_ = add_layer<Conv2d>(
          *this, "se.conv_reduce",
          ConvOptions{.in_channels = hidden_channels, .out_channels = in_channels / 4, .has_bias = true});
      se_expand_ = add_layer<Conv2d>(
          *this, "se.conv_expand",
          ConvOptions{.in_channels = in_channels / 4, .out_channels = hidden_channels, .has_bias = true});
    }
    add_conv(has_expansion ? "conv_pwl" : "conv_pw", {hidden_channels, stage.out_channels}, std::nullopt);
  }

  at::Tensor forward(const at::Tensor& x) const {
    // A block with a single convolution adds the shortcut after its activation.
    if (layers_.size() == 1) return has_shortcut_ ? layers_[0].forward(x) + x : layers_[0].forward(x);
    at::Tensor y = x;
    for (size_t i = 0; i + 1 < layers_.size(); ++i) y = layers_[i].forward(y);
    if (se_reduce_)
      y = y * se_expand_->forward(se_reduce_->forward(compute_channel_means(y), Activation::silu)).sigmoid();
    return layers_.back().forward(y, has_shortcut_ ? std::optional(x) : std::nullopt);
  }

 private:
  // Dividing after the sum avoids allocating a full feature map in the backward pass. In fp16 the sum could overflow.
  static at::Tensor compute_channel_means(const at::Tensor& x) {
    return x.scalar_type() == at::kHalf ? x.mean({1, 2}, /*keepdim=*/true)
                                        : x.sum({1, 2}, /*keepdim=*/true) / (x.size(1) * x.size(2));
  }

  bool has_shortcut_;
  std::vector<ConvNormAct> layers_;
  std::shared_ptr<Conv2d> se_reduce_, se_expand_;
};

class EfficientNet : public Model {
 public:
  EfficientNet(const EfficientNetConfig& config, const ModelSpec& spec)
      : Model(spec),
        stem_(*this, "conv_stem", "bn1", {3, config.stem_channels, {3, 3}, 2, config.padding}, Activation::silu,
              config.norm_epsilon),
        conv_head_(*this, "conv_head", "bn2", {config.stages.back().out_channels, config.feature_count},
                   Activation::silu, config.norm_epsilon),
        head_(*this, config.feature_count, spec, "classifier") {
    int64_t in_channels = config.stem_channels;
    for (size_t stage_index = 0; stage_index < config.stages.size(); ++stage_index) {
      const EfficientNetStageConfig& stage = config.stages[stage_index];
      for (int i = 0; i < stage.depth; ++i, in_channels = stage.out_channels) {
        blocks_.push_back(add_layer<MbConvBlock>(*this, fmt::format("blocks.{}.{}", stage_index, i), config, stage,
                                                 in_channels, i == 0 ? stage.stride : 1));
      }
    }
  }

  at::Tensor forward(const at::Tensor& images, const ForwardContext& context) override {
    at::Tensor x = stem_.forward(gray_to_normalized_rgb(images, spec(), context.compute_dtype));
    for (const auto& block : blocks_) x = block->forward(x);
    return head_.forward(prepare_head_input(context.capture_features(conv_head_.forward(x)), spec()),
                         context.generator);
  }

 private:
  ConvNormAct stem_;
  std::vector<std::shared_ptr<MbConvBlock>> blocks_;
  ConvNormAct conv_head_;
  Head head_;
};

Architecture define_efficientnet(const std::string& name, const std::string& default_weights,
                                 const EfficientNetConfig& config) {
  return {.name = name,
          .default_weights = default_weights,
          .create_model = [config](const ModelSpec& spec) { return std::make_shared<EfficientNet>(config, spec); },
          .import_weights = config.padding == ops::Padding::same ? import_tensorflow_weights : import_imagenet_weights,
          .traits = {.min_image_size = min_convnet_image_size},
          .head_name = "classifier",
          .uses_kaiming_init = true};
}

}  // namespace

// NOLINTNEXTLINE(misc-use-internal-linkage): registry.cpp declares it
Architecture define_efficientnet_b4() {
  return define_efficientnet("efficientnet_b4", "timm/efficientnet_b4.ra2_in1k",
                             {.stem_channels = 48,
                              .stages = {{2, 24, 3, 1, 1},
                                         {4, 32, 3, 2, 6},
                                         {4, 56, 5, 2, 6},
                                         {6, 112, 3, 2, 6},
                                         {6, 160, 5, 1, 6},
                                         {8, 272, 5, 2, 6},
                                         {2, 448, 3, 1, 6}},
                              .feature_count = 1792});
}

// NOLINTNEXTLINE(misc-use-internal-linkage): registry.cpp declares it
Architecture define_efficientnet_v2_s() {
  return define_efficientnet("efficientnet_v2_s", "timm/tf_efficientnetv2_s.in21k_ft_in1k",
                             {.stem_channels = 24,
                              .stages = {{2, 24, 3, 1, 1, true},
                                         {4, 48, 3, 2, 4, true},
                                         {4, 64, 3, 2, 4, true},
                                         {6, 128, 3, 2, 4},
                                         {9, 160, 3, 1, 6},
                                         {15, 256, 3, 2, 6}},
                              .feature_count = 1280,
                              .padding = ops::Padding::same,
                              .norm_epsilon = 1e-3});
}

}  // namespace cxrsev
