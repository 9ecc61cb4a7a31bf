#include "background_writer.hpp"

#include <ATen/ATen.h>

namespace cxrsev {

void BackgroundWriter::submit(const TensorMap& tensors, WriteFunction write) {
  if (!is_enabled_) {
    write(tensors);
    return;
  }
  wait();
  std::erase_if(snapshot_, [&](const auto& entry) { return !tensors.contains(entry.first); });
  for (const auto& [name, tensor] : tensors) {
    at::Tensor& copy = snapshot_[name];
    if (!copy.defined() || copy.sizes() != tensor.sizes() || copy.dtype() != tensor.dtype())
      copy = at::empty(tensor.sizes(), tensor.dtype());
    copy.copy_(tensor.detach());
  }
  pending_write_ = std::async(std::launch::async, std::move(write), std::cref(snapshot_));
}

void BackgroundWriter::wait() {
  if (pending_write_.valid()) pending_write_.get();
}

}  // namespace cxrsev
