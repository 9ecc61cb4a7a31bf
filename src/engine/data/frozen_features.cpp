#include "frozen_features.hpp"

#include <fmt/ranges.h>

#include "cxrsev/core/interrupt.hpp"
#include "cxrsev/engine/data/image_store.hpp"
#include "cxrsev/ops/cpu_precision.hpp"

namespace cxrsev {
namespace {

// Increment this whenever a code change alters the features that an encoder computes, to invalidate the cache.
constexpr int feature_cache_version = 1;

Digest hash_tensor(const Digest& digest, const at::Tensor& tensor) {
  return extend_hash(digest, get_tensor_bytes(tensor.cpu().contiguous()));
}

std::span<float> tensor_to_float_span(const at::Tensor& row) {
  return {row.mutable_data_ptr<float>(), static_cast<size_t>(row.numel())};
}

}  // namespace

FrozenFeatureExtractor::FrozenFeatureExtractor(Model& model, const DeviceOptions& device_options,
                                               const fs::path& cache_directory)
    : model_(dynamic_cast<EncoderHeadModel&>(model)), device_options_(device_options) {
  const auto [token_count, embed_dim] = model_.get_feature_shape();
  if (!cache_directory.empty())
    cache_.emplace(cache_directory / ("features-" + compute_encoder_hash().to_hex()), token_count * embed_dim);
}

Digest FrozenFeatureExtractor::compute_encoder_hash() const {
  const ModelSpec& spec = model_.spec();
  Digest key =
      hash_bytes(fmt::format("{} {} {} {} {} {} {} {} {}", feature_cache_version, spec.name, spec.encoder,
                             spec.image_size, spec.pixel_mean, spec.pixel_std, spec.norm_epsilon,
                             c10::DeviceTypeName(device_options_.device.type()), device_options_.get_precision_name()));
  for (const auto& [name, tensor] : model_.state_dict()) {
    if (!is_head_tensor(spec, name)) key = hash_tensor(key, tensor);
  }
  return key;
}

at::Tensor FrozenFeatureExtractor::extract_features(const Batch& batch) {
  const at::NoGradGuard no_grad;
  const ops::Int16GemmGuard int16_guard(device_options_.use_int16_gemm);
  const ModelSpec& spec = model_.spec();
  const auto [token_count, embed_dim] = model_.get_feature_shape();
  const at::Tensor features = at::empty({batch.size(), token_count, embed_dim});

  std::vector<Digest> keys;
  std::vector<size_t> uncached_rows;
  for (int64_t i = 0; i < batch.size(); ++i) {
    keys.push_back(hash_tensor({}, batch.images[i]));
    if (spec.lung_masked) keys.back() = hash_tensor(keys.back(), batch.input_mask[i]);
    if (!cache_ || !cache_->find(keys.back(), tensor_to_float_span(features[i]))) uncached_rows.push_back(i);
  }

  const size_t micro_batch_size = compute_micro_batch_size(model_, device_options_.device, 32);
  for (size_t start_index = 0; start_index < uncached_rows.size(); start_index += micro_batch_size) {
    throw_if_stop_requested();
    const auto row_indices =
        std::span(uncached_rows).subspan(start_index, std::min(micro_batch_size, uncached_rows.size() - start_index));
    const Batch micro_batch = batch.map_tensors([&](const at::Tensor& tensor) {
      return copy_to_device_async(index_select_rows(tensor, row_indices), device_options_.device);
    });
    ForwardContext context{.compute_dtype = device_options_.dtype};
    const at::Tensor images = transform_batch(micro_batch, spec, spec.image_size, context);
    const at::Tensor computed_features = model_.forward_features(images, context).cpu();
    for (int64_t i = 0; i < computed_features.size(0); ++i) {
      const at::Tensor row = features[static_cast<int64_t>(row_indices[i])].copy_(computed_features[i]);
      if (cache_) cache_->add(keys[row_indices[i]], tensor_to_float_span(row));
    }
  }
  return features;
}

}  // namespace cxrsev
