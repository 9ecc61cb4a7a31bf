#include "cxrsev/models/saliency.hpp"

#include <torch/csrc/autograd/autograd.h>

#include <cmath>

namespace cxrsev {
namespace {

// Converts tokens (B, T, C) to (B, H, W, C), dropping the class and register tokens that precede the patches. Returns a
// feature map unchanged.
at::Tensor reshape_to_feature_map(const at::Tensor& features) {
  if (features.dim() == 4) return features;
  const auto grid_size = static_cast<int64_t>(std::sqrt(features.size(1) - 1));
  return features.slice(1, -grid_size * grid_size).unflatten(1, {grid_size, grid_size});
}

}  // namespace

at::Tensor compute_grad_cam(const at::Tensor& outputs, const ActivationCapture& capture) {
  const at::Tensor features = reshape_to_feature_map(capture.features.detach());
  std::vector<at::Tensor> maps;
  for (const at::Tensor& class_score : outputs.sum(0).unbind()) {
    const at::Tensor gradient = torch::autograd::grad({class_score}, {capture.features}, {}, /*retain_graph=*/true)[0];
    maps.push_back((features * reshape_to_feature_map(gradient).mean({1, 2}, /*keepdim=*/true)).sum(3).relu());
  }
  return at::stack(maps, 1);
}

at::Tensor compute_attention_rollout(const ActivationCapture& capture) {
  // Only the class token's row is needed, so the product runs from the last block to the first. Each block's attention
  // is averaged with the identity, which models its residual connection.
  at::Tensor rollout = at::zeros_like(capture.attention_weights.back().narrow(1, 0, 1));
  rollout.select(2, 0).fill_(1);
  for (size_t block_index = capture.attention_weights.size(); block_index-- > 0;)
    rollout = (rollout + rollout.bmm(capture.attention_weights[block_index])) / 2;
  return reshape_to_feature_map(rollout.mT()).squeeze(3).unsqueeze(1);
}

at::Tensor resize_saliency_map(const at::Tensor& map, int64_t image_size) {
  return at::upsample_bilinear2d(map.unsqueeze(0).unsqueeze(0), {image_size, image_size}, /*align_corners=*/false)
      .view({image_size, image_size});
}

at::Tensor normalize_saliency_map(const at::Tensor& map, bool subtract_min) {
  const at::Tensor shifted_map = subtract_min ? map - map.min() : map;
  // A range this small is the rounding error of a constant map, so it is not amplified.
  const auto max_value = shifted_map.max().item<double>();
  return max_value > 1e-5 * map.max().item<double>() ? shifted_map / max_value : at::zeros_like(map);
}

}  // namespace cxrsev
