// Computes saliency maps from the activations that a forward pass captured.
#pragma once

#include "cxrsev/models/model.hpp"

namespace cxrsev {

// Returns Grad-CAM (Selvaraju et al. 2017) for every class of `outputs` (B, class_count), as (B, class_count, H, W).
at::Tensor compute_grad_cam(const at::Tensor& outputs, const ActivationCapture& capture);

// Returns the attention rollout (Abnar and Zuidema 2020) from each patch to a ViT's class token, as (B, 1, H, W). It
// does not depend on the class.
at::Tensor compute_attention_rollout(const ActivationCapture& capture);

// Resizes `map` (H, W) to (image_size, image_size) with bilinear interpolation.
at::Tensor resize_saliency_map(const at::Tensor& map, int64_t image_size);

// Scales `map` to a maximum of 1. If `subtract_min`, first shifts its minimum to 0, as pytorch-grad-cam does.
at::Tensor normalize_saliency_map(const at::Tensor& map, bool subtract_min);

}  // namespace cxrsev
