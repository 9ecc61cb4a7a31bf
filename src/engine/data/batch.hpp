// Defines the tensors of one batch, and how a model is applied to them.
#pragma once

#include <ATen/ATen.h>

#include <functional>
#include <vector>

#include "cxrsev/models/model.hpp"

namespace cxrsev {

// B is the batch size, R the resized image size, T the token count and C the embedding dimension. An unused field has
// no elements.
struct Batch {
  at::Tensor images = at::empty({0});               // uint8 (B, R, R)
  at::Tensor features = at::empty({0});             // (B, T, C) from a frozen encoder; replaces `images`
  at::Tensor input_mask = at::empty({0});           // uint8 (B, R, R): the lung mask that the model reads
  at::Tensor target_mask = at::empty({0});          // uint8 (B, R, R): the mask that the loss reads
  at::Tensor zone_embeddings = at::empty({0});      // (B, zone_count, zone_embedding_dim)
  at::Tensor targets = at::empty({0});              // rows of Objective::build_targets()
  at::Tensor augmentation_params = at::empty({0});  // from augmentation_params_to_tensor(); else a center crop is used

  int64_t size() const { return std::max(images.size(0), features.size(0)); }

  // Returns a batch with `transform` applied to each field that is in use.
  Batch map_tensors(const std::function<at::Tensor(const at::Tensor&)>& transform) const;
  Batch slice(int64_t start_index, int64_t max_size) const;

  // GraphedStep takes a flat list of tensors. unflatten() ignores any tensors appended to that list.
  std::vector<at::Tensor> flatten() const;
  static Batch unflatten(const std::vector<at::Tensor>& tensors);
};

Batch copy_batch_to_device_async(const Batch& batch, c10::Device device);

// Applies the batch's geometric augmentation, or the center crop, to one of its masks. Returns float (B, 1, image_size,
// image_size) in [0, 1], or an undefined tensor if `mask` is unused.
at::Tensor transform_mask(const Batch& batch, const at::Tensor& mask, int64_t image_size);

// Returns the model's input: the features, or the transformed images. Sets the masks and zone embeddings of `context`.
at::Tensor transform_batch(const Batch& batch, const ModelSpec& spec, int64_t image_size, ForwardContext& context);

// Transforms the batch and runs the model, or only its head if the batch holds features.
at::Tensor forward_batch(Model& model, const Batch& batch, int64_t image_size, ForwardContext context);

// Returns random model inputs on the CPU, for timing.
Batch create_random_batch(const Model& model, int64_t batch_size, int64_t image_size, bool use_features);

}  // namespace cxrsev
