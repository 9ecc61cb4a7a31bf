// Defines the collective operations of data-parallel training. This header does not need LibTorch.
#pragma once

namespace at {
class Tensor;
}

namespace cxrsev {

// All ranks must make the same calls in the same order. The base class implements a group with a world size of 1.
class ProcessGroup {
 public:
  virtual ~ProcessGroup() = default;

  virtual int rank() const { return 0; }
  virtual int world_size() const { return 1; }
  // Starts an in-place sum of a contiguous fp32 or fp64 tensor over all ranks.
  virtual void all_reduce_async(const at::Tensor& /*values*/) {}
  // Orders subsequent operations after all pending all-reduces, without synchronizing the device.
  virtual void wait_all() {}
  // Returns the logical OR of `local_value` over all ranks.
  virtual bool all_reduce_any(bool local_value) { return local_value; }

  void all_reduce(const at::Tensor& values) {
    all_reduce_async(values);
    wait_all();
  }
};

}  // namespace cxrsev
