#include "batch.hpp"

#include <array>

#include "cxrsev/engine/data/augment.hpp"
#include "cxrsev/engine/device/device.hpp"
#include "cxrsev/formats/artifacts/zone_embeddings.hpp"

namespace cxrsev {
namespace {

constexpr std::array batch_fields{
    &Batch::images,          &Batch::features, &Batch::input_mask,         &Batch::target_mask,
    &Batch::zone_embeddings, &Batch::targets,  &Batch::augmentation_params};

}  // namespace

Batch Batch::map_tensors(const std::function<at::Tensor(const at::Tensor&)>& transform) const {
  Batch batch = *this;
  for (const auto field : batch_fields) {
    if ((batch.*field).numel() > 0) batch.*field = transform(batch.*field);
  }
  return batch;
}

Batch Batch::slice(int64_t start_index, int64_t max_size) const {
  return map_tensors([&](const at::Tensor& tensor) { return tensor.slice(0, start_index, start_index + max_size); });
}

std::vector<at::Tensor> Batch::flatten() const {
  std::vector<at::Tensor> tensors;
  for (const auto field : batch_fields) tensors.push_back(this->*field);
  return tensors;
}

Batch Batch::unflatten(const std::vector<at::Tensor>& tensors) {
  Batch batch;
  for (size_t i = 0; i < batch_fields.size(); ++i) batch.*batch_fields[i] = tensors[i];
  return batch;
}

Batch copy_batch_to_device_async(const Batch& batch, c10::Device device) {
  return batch.map_tensors([&](const at::Tensor& tensor) { return copy_to_device_async(tensor, device); });
}

at::Tensor transform_mask(const Batch& batch, const at::Tensor& mask, int64_t image_size) {
  if (mask.numel() == 0) return {};
  const at::Tensor& params = batch.augmentation_params;
  return params.numel() > 0 ? apply_geometric_augmentation(mask, params, image_size) : center_crop(mask, image_size);
}

at::Tensor transform_batch(const Batch& batch, const ModelSpec& spec, int64_t image_size, ForwardContext& context) {
  context.zone_embeddings = batch.zone_embeddings;
  context.masks = transform_mask(batch, batch.input_mask, image_size);
  if (batch.features.numel() > 0) return batch.features;
  const at::Tensor& params = batch.augmentation_params;
  const at::Tensor images =
      params.numel() > 0 ? apply_augmentation(batch.images, params, image_size) : center_crop(batch.images, image_size);
  return spec.lung_masked ? images * context.masks : images;
}

at::Tensor forward_batch(Model& model, const Batch& batch, int64_t image_size, ForwardContext context) {
  const at::Tensor input = transform_batch(batch, model.spec(), image_size, context);
  return batch.features.numel() > 0 ? dynamic_cast<EncoderHeadModel&>(model).forward_head(input, context)
                                    : model.forward(input, context);
}

Batch create_random_batch(const Model& model, int64_t batch_size, int64_t image_size, bool use_features) {
  const ModelSpec& spec = model.spec();
  const at::Tensor pixels = at::randint(256, {batch_size, image_size, image_size}, at::kByte);
  Batch batch{.zone_embeddings = at::randn({batch_size, zone_count, spec.zone_embedding_dim})};
  if (spec.requires_masks()) batch.input_mask = pixels;
  if (use_features) {
    const auto [token_count, embed_dim] = dynamic_cast<const EncoderHeadModel&>(model).get_feature_shape();
    batch.features = at::randn({batch_size, token_count, embed_dim});
  } else {
    batch.images = pixels;
  }
  return batch;
}

}  // namespace cxrsev
