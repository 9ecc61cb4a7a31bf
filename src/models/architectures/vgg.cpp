// Implements VGG16 (Simonyan and Zisserman 2015). As in timm, the fully connected layers are convolutions, so the model
// accepts any image size.
#include "architecture.hpp"
#include "cxrsev/models/layers/convolution.hpp"

namespace cxrsev {
namespace {

constexpr int64_t vgg_fc_kernel_size = 7;
constexpr int64_t vgg_fc_channels = 4096;

// Upsamples a smaller feature map to 7 x 7 by adaptive average pooling. It uses two matrix products, because ATen's
// operator has no deterministic backward pass on a GPU.
at::Tensor upsample_to_fc_kernel_size(const at::Tensor& x) {
  const int64_t input_size = x.size(1);
  if (input_size >= vgg_fc_kernel_size) return x;
  const at::Tensor pooling_matrix = at::adaptive_avg_pool1d(at::eye(input_size, x.options()), vgg_fc_kernel_size);
  return ops::to_channels_last(pooling_matrix.t().matmul(ops::to_channels_first(x)).matmul(pooling_matrix));
}

class Vgg : public Model {
 public:
  explicit Vgg(const ModelSpec& spec)
      : Model(spec),
        fc1_(add_fc_layer("pre_logits.fc1", 512, vgg_fc_kernel_size)),
        fc2_(add_fc_layer("pre_logits.fc2", vgg_fc_channels, 1)),
        head_(*this, spec.dense ? 512 : vgg_fc_channels, spec, "head.fc") {
    int64_t in_channels = 3;
    int layer_index = 0;  // timm's indices also count each ReLU and pooling layer
    for (const auto& [out_channels, depth] : {std::pair(64, 2), {128, 2}, {256, 3}, {512, 3}, {512, 3}}) {
      auto& stage = stages_.emplace_back();
      for (int i = 0; i < depth; ++i, layer_index += 2, in_channels = out_channels) {
        stage.push_back(add_layer<Conv2d>(
            *this, "features." + std::to_string(layer_index),
            ConvOptions{
                .in_channels = in_channels, .out_channels = out_channels, .kernel_size = {3, 3}, .has_bias = true}));
      }
      ++layer_index;
    }
  }

  at::Tensor forward(const at::Tensor& images, const ForwardContext& context) override {
    at::Tensor x = gray_to_normalized_rgb(images, spec(), context.compute_dtype);
    for (const auto& stage : stages_) {
      for (const auto& conv : stage) x = conv->forward(x, Activation::relu);
      if (&stage == &stages_.back()) x = context.capture_features(x);
      if (&stage == &stages_.back() && spec().dense)
        return head_.forward(prepare_head_input(x, spec()), context.generator);
      x = ops::max_pool2d(x, 2, 2);
    }
    x = fc2_->forward(fc1_->forward(upsample_to_fc_kernel_size(x), Activation::relu), Activation::relu);
    return head_.forward(ops::global_avg_pool2d(x), context.generator);
  }

 private:
  // Returns null for a dense model, because the fully connected layers would reduce its feature map to one cell.
  std::shared_ptr<Conv2d> add_fc_layer(const std::string& name, int64_t in_channels, int64_t kernel_size) {
    if (spec().dense) return nullptr;
    return add_layer<Conv2d>(*this, name,
                             ConvOptions{.in_channels = in_channels,
                                         .out_channels = vgg_fc_channels,
                                         .kernel_size = {kernel_size, kernel_size},
                                         .padding = ops::Padding::none,
                                         .has_bias = true});
  }

  std::vector<std::vector<std::shared_ptr<Conv2d>>> stages_;
  std::shared_ptr<Conv2d> fc1_, fc2_;
  Head head_;
};

TensorMap import_vgg_weights(const TensorMap& checkpoint, const Json& pretrained_config, ModelSpec& spec) {
  TensorMap tensors = import_imagenet_weights(checkpoint, pretrained_config, spec);
  std::erase_if(tensors, [&](const auto& entry) { return spec.dense && entry.first.starts_with("pre_logits."); });
  return tensors;
}

}  // namespace

// NOLINTNEXTLINE(misc-use-internal-linkage): registry.cpp declares it
Architecture define_vgg16() {
  return {.name = "vgg16",
          .default_weights = "timm/vgg16.tv_in1k",
          .create_model = [](const ModelSpec& spec) { return std::make_shared<Vgg>(spec); },
          .import_weights = import_vgg_weights,
          .traits = {.min_image_size = min_convnet_image_size},
          .head_name = "head.fc",
          .uses_kaiming_init = true};
}

}  // namespace cxrsev
