#include "cxrsev/engine/data/image_store.hpp"

#include <ATen/ATen.h>
#include <ATen/DeviceAccelerator.h>

#include <mutex>
#include <numeric>

#include "cxrsev/engine/device/device.hpp"

namespace cxrsev {

RowSelection::RowSelection(std::span<const size_t> row_indices, c10::Device device)
    : row_indices_(row_indices),
      device_indices_(copy_to_device_async(
          at::tensor(std::vector<int64_t>(row_indices.begin(), row_indices.end()), at::kLong), device)) {}

struct ImageStore::ResidentImages {
  std::mutex upload_mutex;
  at::Tensor pixels;
};

ImageStore::ImageStore(std::span<const CachedImage> cached_images, int image_size, c10::Device device, bool resident)
    : cached_images_(cached_images), image_size_(image_size), device_(device) {
  // The trials of a sweep share their TrainingData. It outlives their stores, so its address identifies the images.
  static std::mutex copies_mutex;
  static std::map<std::tuple<const CachedImage*, size_t, std::string>, std::weak_ptr<ResidentImages>> copies;
  {
    const std::scoped_lock lock(copies_mutex);
    std::erase_if(copies, [](const auto& entry) { return entry.second.expired(); });
    auto& copy = copies[{cached_images.data(), cached_images.size(), device.str()}];
    resident_images_ = copy.lock();
    if (!resident_images_ && resident) copy = resident_images_ = std::make_shared<ResidentImages>();
  }
  if (!resident_images_) return;
  const std::scoped_lock lock(resident_images_->upload_mutex);
  if (!resident_images_->pixels.defined()) resident_images_->pixels = upload_images();
}

// The copies are synchronous, so any stream can read the result.
at::Tensor ImageStore::upload_images() const {
  constexpr int64_t images_per_copy = 64;
  at::Tensor pixels =
      at::empty({std::ssize(cached_images_), image_size_, image_size_}, at::device(device_).dtype(at::kByte));
  size_t start_index = 0;
  for (const at::Tensor& chunk : pixels.split(images_per_copy)) {
    std::vector<size_t> row_indices(chunk.size(0));
    std::iota(row_indices.begin(), row_indices.end(), start_index);
    chunk.copy_(read_from_cache(row_indices));
    start_index += row_indices.size();
  }
  return pixels;
}

bool ImageStore::fits_on_device(c10::Device device, size_t image_count, int image_size) {
  return !device.is_cpu() &&
         image_count * image_size * image_size <= at::accelerator::getMemoryInfo(device.index()).first / 4;
}

at::Tensor ImageStore::load_batch(const RowSelection& selection) const {
  return resident_images_ ? selection.select_rows(resident_images_->pixels)
                          : copy_to_device_async(read_from_cache(selection.row_indices()), device_);
}

at::Tensor ImageStore::read_from_cache(std::span<const size_t> row_indices) const {
  const at::Tensor images = at::empty({std::ssize(row_indices), image_size_, image_size_}, at::kByte);
  const size_t image_byte_count = image_size_ * image_size_;
  for (size_t i = 0; i < row_indices.size(); ++i) {
    cached_images_[row_indices[i]].read({images.mutable_data_ptr<uint8_t>() + i * image_byte_count, image_byte_count});
  }
  return images;
}

}  // namespace cxrsev
