// Writes tensors to files on another thread, so that a GPU keeps training in the meantime.
#pragma once

#include <functional>
#include <future>

#include "cxrsev/models/weights/safetensors.hpp"

namespace cxrsev {

// Writes happen one at a time, in the order of their submission. The exception of a failed write is thrown by the next
// call of submit() or wait(), before anything else is written. The destructor waits, but discards that exception.
class BackgroundWriter {
 public:
  using WriteFunction = std::function<void(const TensorMap&)>;

  // Unless `is_enabled`, submit() writes on the calling thread and copies nothing.
  explicit BackgroundWriter(bool is_enabled) : is_enabled_(is_enabled) {}

  // Calls `write` with a snapshot of `tensors` in host memory. The caller may change `tensors` once this returns.
  void submit(const TensorMap& tensors, WriteFunction write);
  void wait();
  bool is_enabled() const { return is_enabled_; }

 private:
  bool is_enabled_;
  TensorMap snapshot_;               // reused, because a copy into new memory spends most of its time on page faults
  std::future<void> pending_write_;  // declared last, so that its destructor waits before `snapshot_` is destroyed
};

}  // namespace cxrsev
