#include "data_loader.hpp"

#include <numeric>

#include "cxrsev/core/progress.hpp"
#include "cxrsev/engine/tasks/task.hpp"
#include "cxrsev/formats/artifacts/zone_embeddings.hpp"

namespace cxrsev {
namespace {

RowIndices create_index_range(size_t start_index, size_t max_size, size_t row_count) {
  RowIndices row_indices(std::min(max_size, row_count - start_index));
  std::iota(row_indices.begin(), row_indices.end(), start_index);
  return row_indices;
}

at::Tensor stack_images(const std::vector<Pixels>& images, int64_t image_size) {
  const at::Tensor stacked_images = at::empty({std::ssize(images), image_size, image_size}, at::kByte);
  auto* destination = stacked_images.mutable_data_ptr<uint8_t>();
  for (const Pixels& image : images) destination = std::ranges::copy(image, destination).out;
  return stacked_images;
}

at::Tensor zone_embeddings_to_tensor(const std::vector<float>& values, int zone_embedding_dim) {
  return zone_embedding_dim > 0 ? at::tensor(values).view({-1, zone_count, zone_embedding_dim}) : at::empty({0});
}

at::Tensor precompute_frozen_features(const LabeledImages& split, const TrainingJob& job, Model& model,
                                      const DeviceOptions& device_options) {
  constexpr size_t chunk_size = 96;
  const int resized_size = job.config.data.get_resized_size();
  const ImageStore images(split.images, resized_size, at::kCPU, /*resident=*/false);
  const ImageStore masks(split.masks, resized_size, at::kCPU, /*resident=*/false);
  FrozenFeatureExtractor extractor(model, device_options, job.cache_directory);
  ProgressBar progress(job.log_prefix + "encoding images", split.images.size());
  std::vector<at::Tensor> chunks;
  for (size_t start_index = 0; start_index < split.images.size(); start_index += chunk_size) {
    const RowIndices row_indices = create_index_range(start_index, chunk_size, split.images.size());
    const RowSelection selection(row_indices, at::kCPU);
    Batch batch{.images = images.load_batch(selection)};
    if (model.spec().lung_masked) batch.input_mask = masks.load_batch(selection);
    chunks.push_back(extractor.extract_features(batch));
    progress.advance(row_indices.size());
  }
  return at::cat(chunks);
}

}  // namespace

DataLoader::DataLoader(const LabeledImages& split, const at::Tensor& targets, const TrainingJob& job, Model& model,
                       const DeviceOptions& device_options)
    : row_count_(split.rows.size()), device_(device_options.device) {
  const ModelSpec& spec = model.spec();
  const int resized_size = job.config.data.get_resized_size();
  const auto create_store = [&](std::span<const CachedImage> images) {
    return ImageStore(images, resized_size, device_, ImageStore::fits_on_device(device_, images.size(), resized_size));
  };
  Batch tensors{.zone_embeddings = zone_embeddings_to_tensor(split.zone_embeddings, spec.zone_embedding_dim),
                .targets = targets};
  if (spec.frozen) tensors.features = precompute_frozen_features(split, job, model, device_options);
  resident_tensors_ = tensors.map_tensors([&](const at::Tensor& tensor) { return tensor.to(device_); });
  if (!spec.frozen) image_store_ = create_store(split.images);
  // Frozen features are already computed from lung-masked images.
  if (spec.fuses_mask || (spec.lung_masked && !spec.frozen)) input_mask_store_ = create_store(split.masks);
  if (get_task(job.config).target_mask_source != TargetMaskSource::none) target_mask_store_ = create_store(split.masks);
}

DataLoader::DataLoader(const ModelInputs& inputs, const ModelCard& card, c10::Device device,
                       FrozenFeatureExtractor* feature_extractor)
    : row_count_(inputs.images.size()), device_(device) {
  Batch tensors{.images = stack_images(inputs.images, card.resized_size),
                .zone_embeddings = zone_embeddings_to_tensor(inputs.zone_embeddings, card.spec.zone_embedding_dim)};
  if (card.spec.requires_masks()) tensors.input_mask = stack_images(inputs.masks, card.resized_size);
  if (feature_extractor != nullptr) {
    tensors.features = feature_extractor->extract_features(tensors);
    tensors.images = at::empty({0});
  }
  resident_tensors_ = copy_batch_to_device_async(tensors, device);
}

Batch DataLoader::load_batch(std::span<const size_t> row_indices) const {
  const RowSelection selection(row_indices, device_);
  Batch batch = resident_tensors_.map_tensors([&](const at::Tensor& tensor) { return selection.select_rows(tensor); });
  if (image_store_) batch.images = image_store_->load_batch(selection);
  if (input_mask_store_) batch.input_mask = input_mask_store_->load_batch(selection);
  if (target_mask_store_) batch.target_mask = target_mask_store_->load_batch(selection);
  return batch;
}

Batch DataLoader::load_range(size_t start_index, size_t max_size) const {
  if (!image_store_ && !input_mask_store_ && !target_mask_store_)
    return resident_tensors_.slice(static_cast<int64_t>(start_index), static_cast<int64_t>(max_size));
  return load_batch(create_index_range(start_index, max_size, row_count_));
}

}  // namespace cxrsev
