// Declares the encoder of ResNet (He et al. 2016), with each stage's stride in its first 3 x 3 convolution.
#pragma once

#include "architecture.hpp"
#include "cxrsev/models/layers/convolution.hpp"

namespace cxrsev {

struct ResNetConfig {
  std::array<int, 4> depths;
  bool bottleneck = false;

  int64_t get_out_channels(int64_t base_channels) const { return bottleneck ? 4 * base_channels : base_channels; }
};

constexpr ResNetConfig resnet18_config{.depths = {2, 2, 2, 2}};

inline std::string get_resnet_hub_id(const std::string& name) { return "timm/" + name + ".a1_in1k"; }

// Registers its layers with `parent` under timm's names.
class ResNetEncoder {
 public:
  ResNetEncoder(torch::nn::Module& parent, const ResNetConfig& config);

  // Returns the feature maps of the stem and of each stage, at strides 2, 4, 8, 16 and 32.
  std::vector<at::Tensor> forward(const at::Tensor& rgb_images) const;

 private:
  class Block;

  ConvNormAct stem_;
  std::array<std::vector<std::shared_ptr<Block>>, 4> stages_;
};

}  // namespace cxrsev
