// Produces batches on a device, for training, validation and inference.
#pragma once

#include "cxrsev/engine/data/image_store.hpp"
#include "cxrsev/engine/inference/predictor.hpp"
#include "cxrsev/engine/training/training.hpp"
#include "frozen_features.hpp"

namespace cxrsev {

class DataLoader {
 public:
  // Loads a split from the image cache; `split` must outlive the loader. `targets` is on the CPU. If the encoder is
  // frozen, this computes the features that are not in `job.cache_directory`.
  DataLoader(const LabeledImages& split, const at::Tensor& targets, const TrainingJob& job, Model& model,
             const DeviceOptions& device_options);
  // Loads decoded images. If `feature_extractor` is not null, batches hold its features in place of the images.
  DataLoader(const ModelInputs& inputs, const ModelCard& card, c10::Device device,
             FrozenFeatureExtractor* feature_extractor);

  // Neither method synchronizes the device. load_range() returns fewer than `max_size` rows at the end of the data.
  Batch load_batch(std::span<const size_t> row_indices) const;
  Batch load_range(size_t start_index, size_t max_size) const;

 private:
  size_t row_count_;
  c10::Device device_;
  std::optional<ImageStore> image_store_;
  std::optional<ImageStore> input_mask_store_;
  std::optional<ImageStore> target_mask_store_;
  Batch resident_tensors_;  // all rows of the fields that have no store, on the device
};

}  // namespace cxrsev
