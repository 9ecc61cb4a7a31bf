// Implements InceptionV3 (Szegedy et al. 2016), without its auxiliary head.
#include "architecture.hpp"
#include "cxrsev/models/layers/convolution.hpp"

namespace cxrsev {
namespace {

// A layer or a composition of layers, with its output channel count.
struct InceptionLayer {
  std::function<at::Tensor(const at::Tensor&)> forward;
  int64_t out_channels = 0;
};

// Creates an InceptionLayer with `in_channels` input channels, and registers its modules with `parent`.
using InceptionLayerFactory = std::function<InceptionLayer(torch::nn::Module& parent, int64_t in_channels)>;

InceptionLayerFactory make_basic_conv2d(const std::string& name, int64_t out_channels,
                                        std::array<int64_t, 2> kernel_size = {1, 1},
                                        ops::Padding padding = ops::Padding::symmetric, int64_t stride = 1) {
  return [=](torch::nn::Module& parent, int64_t in_channels) -> InceptionLayer {
    const ConvNormAct layer(parent, name + ".conv", name + ".bn",
                            {in_channels, out_channels, kernel_size, stride, padding}, Activation::relu, 1e-3);
    return {[layer](const at::Tensor& x) { return layer.forward(x); }, out_channels};
  };
}

InceptionLayerFactory make_downsample_conv(const std::string& name, int64_t out_channels) {
  return make_basic_conv2d(name, out_channels, {3, 3}, ops::Padding::none, 2);
}

InceptionLayer make_downsample_pool(torch::nn::Module& /*parent*/, int64_t in_channels) {
  return {[](const at::Tensor& x) { return ops::max_pool2d(x, 3, 2); }, in_channels};
}

// Creates the average pooling branch. Pooling after the 1 x 1 convolution gives the same result as pooling before it,
// with fewer channels.
InceptionLayerFactory make_avg_pool_branch(int64_t out_channels) {
  return [=](torch::nn::Module& parent, int64_t in_channels) -> InceptionLayer {
    const auto conv = add_layer<Conv2d>(parent, "branch_pool.conv", ConvOptions{in_channels, out_channels});
    const auto norm = add_layer<BatchNorm>(parent, "branch_pool.bn", out_channels, 1e-3);
    return {[=](const at::Tensor& x) {
              return norm->forward(ops::avg_pool2d(conv->forward(x), 3, 1, 1), Activation::relu);
            },
            out_channels};
  };
}

InceptionLayerFactory make_sequential(const std::vector<InceptionLayerFactory>& factories) {
  return [=](torch::nn::Module& parent, int64_t channel_count) -> InceptionLayer {
    std::vector<InceptionLayer> layers;
    for (const InceptionLayerFactory& factory : factories)
      channel_count = layers.emplace_back(factory(parent, channel_count)).out_channels;
    return {[layers](at::Tensor x) {
              for (const InceptionLayer& layer : layers) x = layer.forward(x);
              return x;
            },
            channel_count};
  };
}

// Concatenates the outputs of the branches along the channels. Registers them in the submodule `name`, unless `name` is
// empty.
InceptionLayerFactory make_concat_branches(const std::string& name,
                                           const std::vector<InceptionLayerFactory>& factories) {
  return [=](torch::nn::Module& parent, int64_t in_channels) -> InceptionLayer {
    std::vector<InceptionLayer> branches;
    int64_t out_channels = 0;
    for (const InceptionLayerFactory& factory : factories)
      out_channels +=
          branches.emplace_back(factory(name.empty() ? parent : get_or_add_submodule(parent, name), in_channels))
              .out_channels;
    return {[branches](const at::Tensor& x) {
              std::vector<at::Tensor> branch_outputs;
              for (const InceptionLayer& branch : branches) branch_outputs.push_back(branch.forward(x));
              return at::cat(branch_outputs, 3);
            },
            out_channels};
  };
}

InceptionLayerFactory make_inception_a(const std::string& name, int64_t pool_channels) {
  return make_concat_branches(
      name, {make_basic_conv2d("branch1x1", 64),
             make_sequential({make_basic_conv2d("branch5x5_1", 48), make_basic_conv2d("branch5x5_2", 64, {5, 5})}),
             make_sequential({make_basic_conv2d("branch3x3dbl_1", 64), make_basic_conv2d("branch3x3dbl_2", 96, {3, 3}),
                              make_basic_conv2d("branch3x3dbl_3", 96, {3, 3})}),
             make_avg_pool_branch(pool_channels)});
}

InceptionLayerFactory make_inception_c(const std::string& name, int64_t hidden_channels) {
  return make_concat_branches(name, {make_basic_conv2d("branch1x1", 192),
                                     make_sequential({make_basic_conv2d("branch7x7_1", hidden_channels),
                                                      make_basic_conv2d("branch7x7_2", hidden_channels, {1, 7}),
                                                      make_basic_conv2d("branch7x7_3", 192, {7, 1})}),
                                     make_sequential({make_basic_conv2d("branch7x7dbl_1", hidden_channels),
                                                      make_basic_conv2d("branch7x7dbl_2", hidden_channels, {7, 1}),
                                                      make_basic_conv2d("branch7x7dbl_3", hidden_channels, {1, 7}),
                                                      make_basic_conv2d("branch7x7dbl_4", hidden_channels, {7, 1}),
                                                      make_basic_conv2d("branch7x7dbl_5", 192, {1, 7})}),
                                     make_avg_pool_branch(192)});
}

InceptionLayerFactory make_inception_e(const std::string& name) {
  const auto make_1x3_and_3x1_branches = [](const std::string& name_prefix) {
    return make_concat_branches(
        "", {make_basic_conv2d(name_prefix + "a", 384, {1, 3}), make_basic_conv2d(name_prefix + "b", 384, {3, 1})});
  };
  return make_concat_branches(
      name,
      {make_basic_conv2d("branch1x1", 320),
       make_sequential({make_basic_conv2d("branch3x3_1", 384), make_1x3_and_3x1_branches("branch3x3_2")}),
       make_sequential({make_basic_conv2d("branch3x3dbl_1", 448), make_basic_conv2d("branch3x3dbl_2", 384, {3, 3}),
                        make_1x3_and_3x1_branches("branch3x3dbl_3")}),
       make_avg_pool_branch(192)});
}

InceptionLayerFactory make_inception_backbone() {
  const InceptionLayerFactory stem = make_sequential(
      {make_downsample_conv("Conv2d_1a_3x3", 32), make_basic_conv2d("Conv2d_2a_3x3", 32, {3, 3}, ops::Padding::none),
       make_basic_conv2d("Conv2d_2b_3x3", 64, {3, 3}), make_downsample_pool, make_basic_conv2d("Conv2d_3b_1x1", 80),
       make_basic_conv2d("Conv2d_4a_3x3", 192, {3, 3}, ops::Padding::none), make_downsample_pool});
  const InceptionLayerFactory first_reduction = make_concat_branches(
      "Mixed_6a",
      {make_downsample_conv("branch3x3", 384),
       make_sequential({make_basic_conv2d("branch3x3dbl_1", 64), make_basic_conv2d("branch3x3dbl_2", 96, {3, 3}),
                        make_downsample_conv("branch3x3dbl_3", 96)}),
       make_downsample_pool});
  const InceptionLayerFactory second_reduction = make_concat_branches(
      "Mixed_7a",
      {make_sequential({make_basic_conv2d("branch3x3_1", 192), make_downsample_conv("branch3x3_2", 320)}),
       make_sequential({make_basic_conv2d("branch7x7x3_1", 192), make_basic_conv2d("branch7x7x3_2", 192, {1, 7}),
                        make_basic_conv2d("branch7x7x3_3", 192, {7, 1}), make_downsample_conv("branch7x7x3_4", 192)}),
       make_downsample_pool});
  return make_sequential({stem, make_inception_a("Mixed_5b", 32), make_inception_a("Mixed_5c", 64),
                          make_inception_a("Mixed_5d", 64), first_reduction, make_inception_c("Mixed_6b", 128),
                          make_inception_c("Mixed_6c", 160), make_inception_c("Mixed_6d", 160),
                          make_inception_c("Mixed_6e", 192), second_reduction, make_inception_e("Mixed_7b"),
                          make_inception_e("Mixed_7c")});
}

class Inception : public Model {
 public:
  explicit Inception(const ModelSpec& spec)
      : Model(spec), backbone_(make_inception_backbone()(*this, 3)), head_(*this, backbone_.out_channels, spec, "fc") {}

  at::Tensor forward(const at::Tensor& images, const ForwardContext& context) override {
    const at::Tensor x = backbone_.forward(gray_to_normalized_rgb(images, spec(), context.compute_dtype));
    return head_.forward(prepare_head_input(context.capture_features(x), spec()), context.generator);
  }

 private:
  InceptionLayer backbone_;
  Head head_;
};

}  // namespace

// NOLINTNEXTLINE(misc-use-internal-linkage): registry.cpp declares it
Architecture define_inception_v3() {
  return {.name = "inception_v3",
          .default_weights = "timm/inception_v3.tv_in1k",
          .create_model = [](const ModelSpec& spec) { return std::make_shared<Inception>(spec); },
          .import_weights = import_tensorflow_weights,
          .traits = {.default_image_size = 299, .min_image_size = 107},  // 107 px gives a final 2 x 2 map
          .head_name = "fc",
          .uses_kaiming_init = true};
}

}  // namespace cxrsev
