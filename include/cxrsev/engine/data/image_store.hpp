// Loads batches of cached images onto a device.
#pragma once

#include <ATen/core/Tensor.h>

#include <memory>
#include <span>

#include "cxrsev/formats/artifacts/image_cache.hpp"

namespace cxrsev {

// Selects rows of tensors on one device. It uploads the row indices once, without synchronizing the device.
class RowSelection {
 public:
  // `row_indices` must outlive the selection.
  RowSelection(std::span<const size_t> row_indices, c10::Device device);

  std::span<const size_t> row_indices() const { return row_indices_; }
  at::Tensor select_rows(const at::Tensor& values) const { return values.index_select(0, device_indices_); }

 private:
  std::span<const size_t> row_indices_;
  at::Tensor device_indices_;
};

class ImageStore {
 public:
  // Stores that exist at the same time share one copy of the same `cached_images` on `device`. If there is none and
  // `resident` is true, the images are copied now. Without a copy, each batch is read from the image cache.
  ImageStore(std::span<const CachedImage> cached_images, int image_size, c10::Device device, bool resident);

  // Returns true if the images need at most a quarter of the GPU's free memory. Returns false for the CPU, where
  // reading the cache is equally fast.
  static bool fits_on_device(c10::Device device, size_t image_count, int image_size);

  // Returns uint8 (B, image_size, image_size) without synchronizing the device.
  at::Tensor load_batch(const RowSelection& selection) const;

 private:
  struct ResidentImages;

  at::Tensor read_from_cache(std::span<const size_t> row_indices) const;
  at::Tensor upload_images() const;

  std::span<const CachedImage> cached_images_;
  int64_t image_size_;
  c10::Device device_;
  std::shared_ptr<ResidentImages> resident_images_;
};

// Selects `row_indices` along dimension 0, on the device of `values`.
inline at::Tensor index_select_rows(const at::Tensor& values, std::span<const size_t> row_indices) {
  return RowSelection(row_indices, values.device()).select_rows(values);
}

}  // namespace cxrsev
