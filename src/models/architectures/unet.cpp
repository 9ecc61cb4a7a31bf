// Implements a U-Net (Ronneberger et al. 2015) with a ResNet18 encoder, so that it can be initialized with ImageNet
// weights.
#include <ATen/ATen.h>

#include "resnet.hpp"

namespace cxrsev {
namespace {

// Crops `x` to (B, size, size, ...), which removes the extra row and column that upsampling an odd size adds.
at::Tensor crop_feature_map(const at::Tensor& x, int64_t size) { return x.narrow(1, 0, size).narrow(2, 0, size); }

// Upsamples `x` by repeating each pixel, because ATen's interpolation has no deterministic backward pass on a GPU.
at::Tensor upsample_nearest_2x(const at::Tensor& x) {
  return x.unsqueeze(2)
      .unsqueeze(4)
      .expand({-1, -1, 2, -1, 2, -1})
      .reshape({x.size(0), 2 * x.size(1), 2 * x.size(2), -1});
}

class Unet : public Model {
 public:
  explicit Unet(const ModelSpec& spec) : Model(spec), encoder_(*this, resnet18_config) {
    int64_t in_channels = 512;
    for (const auto& [skip_channels, out_channels] : {std::pair{256, 128}, {128, 64}, {64, 32}, {64, 16}}) {
      const auto add_conv = [&](int64_t conv_in_channels, int64_t conv_out_channels) {
        const std::string name = fmt::format("head.up.{}.", decoder_.size());
        decoder_.emplace_back(*this, name + "conv", name + "bn",
                              ConvOptions{conv_in_channels, conv_out_channels, {3, 3}}, Activation::relu);
      };
      add_conv(in_channels + skip_channels, out_channels);
      add_conv(out_channels, out_channels);
      in_channels = out_channels;
    }
    subpixel_head_ = add_layer<Linear>(*this, "head.pixels", in_channels, 4);
  }

  // Returns the lung logit of each pixel: (B, S, S).
  at::Tensor forward(const at::Tensor& images, const ForwardContext& context) override {
    std::vector<at::Tensor> feature_maps =
        encoder_.forward(gray_to_normalized_rgb(images, spec(), context.compute_dtype));
    at::Tensor x = feature_maps.back();
    for (size_t layer_index = 0; layer_index < decoder_.size(); layer_index += 2) {
      feature_maps.pop_back();
      x = at::cat({crop_feature_map(upsample_nearest_2x(x), feature_maps.back().size(1)), feature_maps.back()}, 3);
      x = decoder_[layer_index + 1].forward(decoder_[layer_index].forward(x));
    }
    // Each half-resolution cell predicts its 2 x 2 pixels (pixel shuffle), which avoids a full-resolution decoder
    // level.
    const at::Tensor subpixel_logits = subpixel_head_->forward(x.to(at::kFloat)).unflatten(3, {2, 2});
    return crop_feature_map(subpixel_logits.transpose(2, 3).flatten(3, 4).flatten(1, 2), images.size(2));
  }

 private:
  ResNetEncoder encoder_;
  std::vector<ConvNormAct> decoder_;
  std::shared_ptr<Linear> subpixel_head_;
};

TensorMap import_unet_encoder_weights(const TensorMap& checkpoint, const Json& pretrained_config, ModelSpec& spec) {
  TensorMap tensors = import_imagenet_weights(checkpoint, pretrained_config, spec);
  std::erase_if(tensors, [](const auto& entry) { return entry.first.starts_with("fc."); });
  return tensors;
}

}  // namespace

// NOLINTNEXTLINE(misc-use-internal-linkage): registry.cpp declares it
Architecture define_unet() {
  return {.name = "unet",
          .default_weights = get_resnet_hub_id("resnet18"),
          .create_model = [](const ModelSpec& spec) { return std::make_shared<Unet>(spec); },
          .import_weights = import_unet_encoder_weights,
          .traits = {.min_image_size = min_convnet_image_size, .is_segmentation = true},
          .uses_kaiming_init = true};
}

}  // namespace cxrsev
