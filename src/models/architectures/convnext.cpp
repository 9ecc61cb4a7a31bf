// Implements ConvNeXt-T (Liu et al. 2022). As in ViT and Swin, the residual stream is fp32.
#include "architecture.hpp"
#include "cxrsev/models/layers/convolution.hpp"

namespace cxrsev {
namespace {

constexpr int64_t convnext_patch_size = 4;
constexpr int64_t convnext_stem_channels = 96;
constexpr double convnext_norm_epsilon = 1e-6;

class ConvNextBlock : public torch::nn::Module {
 public:
  explicit ConvNextBlock(int64_t channel_count)
      : gamma_(register_parameter("gamma", at::empty({channel_count}))),
        depthwise_conv_(add_layer<Conv2d>(*this, "conv_dw",
                                          ConvOptions{.in_channels = channel_count,
                                                      .out_channels = channel_count,
                                                      .kernel_size = {7, 7},
                                                      .depthwise = true,
                                                      .has_bias = true})),
        norm_(add_layer<LayerNorm>(*this, "norm", channel_count, convnext_norm_epsilon)),
        mlp_(*this, channel_count) {}

  at::Tensor forward(const at::Tensor& x, at::ScalarType compute_dtype) const {
    // The CPU's depthwise kernel accumulates in fp32 for any input dtype, so casting `x` would save nothing there.
    const at::Tensor conv_output = depthwise_conv_->forward(x.is_cpu() ? x : x.to(compute_dtype)).to(at::kFloat);
    return at::addcmul(x, mlp_.forward(norm_->forward(conv_output, compute_dtype)), gamma_);
  }

 private:
  at::Tensor gamma_;
  std::shared_ptr<Conv2d> depthwise_conv_;
  std::shared_ptr<LayerNorm> norm_;
  Mlp mlp_;
};

struct ConvNextStage {
  std::shared_ptr<LayerNorm> norm;
  std::shared_ptr<Conv2d> downsample;  // null in the first stage
  std::vector<std::shared_ptr<ConvNextBlock>> blocks;
};

class ConvNext : public Model {
 public:
  explicit ConvNext(const ModelSpec& spec)
      : Model(spec),
        patch_embed_(add_layer<GrayPatchEmbed>(*this, "stem.0", convnext_patch_size, convnext_stem_channels, spec)),
        norm_(add_layer<LayerNorm>(*this, "head.norm", 8 * convnext_stem_channels, convnext_norm_epsilon)),
        head_(*this, 8 * convnext_stem_channels, spec, "head.fc") {
    for (const int depth : {3, 3, 9, 3}) {
      const std::string name = fmt::format("stages.{}", stages_.size());
      const int64_t channel_count = convnext_stem_channels << stages_.size();
      ConvNextStage& stage = stages_.emplace_back();
      if (channel_count == convnext_stem_channels) {
        stage.norm = add_layer<LayerNorm>(*this, "stem.1", channel_count, convnext_norm_epsilon);
      } else {
        stage.norm = add_layer<LayerNorm>(*this, name + ".downsample.0", channel_count / 2, convnext_norm_epsilon);
        stage.downsample = add_layer<Conv2d>(*this, name + ".downsample.1",
                                             ConvOptions{.in_channels = channel_count / 2,
                                                         .out_channels = channel_count,
                                                         .kernel_size = {2, 2},
                                                         .stride = 2,
                                                         .padding = ops::Padding::none,
                                                         .has_bias = true});
      }
      for (int i = 0; i < depth; ++i)
        stage.blocks.push_back(add_layer<ConvNextBlock>(*this, fmt::format("{}.blocks.{}", name, i), channel_count));
    }
  }

  at::Tensor forward(const at::Tensor& images, const ForwardContext& context) override {
    at::Tensor x = patch_embed_->forward_unpadded(images, context.compute_dtype);
    for (const ConvNextStage& stage : stages_) {
      x = stage.downsample ? stage.downsample->forward(stage.norm->forward(x, context.compute_dtype)).to(at::kFloat)
                           : stage.norm->forward(x, at::kFloat);
      for (const auto& block : stage.blocks) x = block->forward(x, context.compute_dtype);
    }
    return head_.forward(norm_->forward(prepare_head_input(context.capture_features(x), spec()), at::kFloat),
                         context.generator);
  }

  size_t get_cpu_micro_batch_size() const override { return estimate_cache_resident_batch_size(); }

 private:
  std::shared_ptr<GrayPatchEmbed> patch_embed_;
  std::vector<ConvNextStage> stages_;
  std::shared_ptr<LayerNorm> norm_;
  Head head_;
};

}  // namespace

// NOLINTNEXTLINE(misc-use-internal-linkage): registry.cpp declares it
Architecture define_convnext_tiny() {
  return {.name = "convnext_tiny",
          .default_weights = "timm/convnext_tiny.fb_in1k",
          .create_model = [](const ModelSpec& spec) { return std::make_shared<ConvNext>(spec); },
          .import_weights = import_imagenet_weights,
          .traits = {.min_image_size = min_convnet_image_size},
          .head_name = "head.fc"};
}

}  // namespace cxrsev
