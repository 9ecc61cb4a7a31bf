// Computes the features of a frozen encoder once per image, in a cache shared by all runs with that encoder.
#pragma once

#include "batch.hpp"
#include "cxrsev/engine/device/device.hpp"
#include "cxrsev/formats/artifacts/vector_cache.hpp"

namespace cxrsev {

class FrozenFeatureExtractor {
 public:
  // `model` must already be on the device. An empty `cache_directory` disables the cache.
  FrozenFeatureExtractor(Model& model, const DeviceOptions& device_options, const fs::path& cache_directory);

  // Returns shape (B, token_count, embed_dim). `batch` and the result are on the CPU.
  at::Tensor extract_features(const Batch& batch);

 private:
  Digest compute_encoder_hash() const;

  EncoderHeadModel& model_;
  DeviceOptions device_options_;
  std::optional<VectorCache> cache_;
};

}  // namespace cxrsev
