// Implements DenseNet121 (Huang et al. 2017).
#include "architecture.hpp"
#include "cxrsev/models/layers/convolution.hpp"

namespace cxrsev {
namespace {

constexpr int64_t densenet_growth_rate = 32;
constexpr int64_t densenet_bottleneck_channels = 4 * densenet_growth_rate;

class DenseLayer : public torch::nn::Module {
 public:
  explicit DenseLayer(int64_t in_channels)
      : norm_(add_layer<BatchNorm>(*this, "norm1", in_channels)),
        bottleneck_conv_(*this, "conv1", "norm2", {in_channels, densenet_bottleneck_channels}, Activation::relu),
        growth_conv_(add_layer<Conv2d>(*this, "conv2",
                                       ConvOptions{densenet_bottleneck_channels, densenet_growth_rate, {3, 3}})) {}

  at::Tensor forward(const at::Tensor& x) const {
    return at::cat({x, growth_conv_->forward(bottleneck_conv_.forward(norm_->forward(x, Activation::relu)))}, 3);
  }

 private:
  std::shared_ptr<BatchNorm> norm_;
  ConvNormAct bottleneck_conv_;
  std::shared_ptr<Conv2d> growth_conv_;
};

struct DenseNetStage {
  std::vector<std::shared_ptr<DenseLayer>> layers;
  std::shared_ptr<BatchNorm> norm;
  std::shared_ptr<Conv2d> transition;  // null in the last stage
};

// Pooling before the 1 x 1 convolution gives the same result with a quarter of the multiplications. The FLOP count is
// that of the published order, which pools last.
at::Tensor apply_densenet_transition(const at::Tensor& x, const Conv2d& transition) {
  const at::Tensor pooled_input = ops::avg_pool2d(x, 2, 2);
  FlopCounter::add(&FlopCounts::conv_linear_macs, (x.numel() - pooled_input.numel()) * transition.weight.size(0));
  return transition.forward(pooled_input);
}

class DenseNet : public Model {
 public:
  explicit DenseNet(const ModelSpec& spec)
      : Model(spec),
        stem_(*this, "features.conv0", "features.norm0", {3, 64, {7, 7}, 2}, Activation::relu),
        head_(*this, 1024, spec, "classifier") {
    int64_t channel_count = 64;
    for (const int depth : {6, 12, 24, 16}) {
      DenseNetStage& stage = stages_.emplace_back();
      const size_t stage_number = stages_.size();
      for (int i = 1; i <= depth; ++i, channel_count += densenet_growth_rate) {
        stage.layers.push_back(add_layer<DenseLayer>(
            *this, fmt::format("features.denseblock{}.denselayer{}", stage_number, i), channel_count));
      }
      const bool is_last_stage = stage_number == 4;
      const std::string transition_name = fmt::format("features.transition{}", stage_number);
      stage.norm =
          add_layer<BatchNorm>(*this, is_last_stage ? "features.norm5" : transition_name + ".norm", channel_count);
      if (!is_last_stage)
        stage.transition =
            add_layer<Conv2d>(*this, transition_name + ".conv", ConvOptions{channel_count, channel_count / 2});
      channel_count /= 2;
    }
  }

  at::Tensor forward(const at::Tensor& images, const ForwardContext& context) override {
    at::Tensor x =
        ops::max_pool2d(stem_.forward(gray_to_normalized_rgb(images, spec(), context.compute_dtype)), 3, 2, 1);
    for (const DenseNetStage& stage : stages_) {
      for (const auto& layer : stage.layers) x = layer->forward(x);
      x = stage.norm->forward(x, Activation::relu);
      if (stage.transition) x = apply_densenet_transition(x, *stage.transition);
    }
    return head_.forward(prepare_head_input(context.capture_features(x), spec()), context.generator);
  }

 private:
  ConvNormAct stem_;
  std::vector<DenseNetStage> stages_;
  Head head_;
};

}  // namespace

// NOLINTNEXTLINE(misc-use-internal-linkage): registry.cpp declares it
Architecture define_densenet121() {
  return {.name = "densenet121",
          .default_weights = "timm/densenet121.tv_in1k",
          .create_model = [](const ModelSpec& spec) { return std::make_shared<DenseNet>(spec); },
          .import_weights = import_imagenet_weights,
          .traits = {.min_image_size = min_convnet_image_size},
          .head_name = "classifier",
          .uses_kaiming_init = true};
}

}  // namespace cxrsev
