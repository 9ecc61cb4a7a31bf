// Provides what an operator needs to launch a kernel of kernels/ on a GPU, or on the emulator if its tensors are on the
// CPU.
#pragma once

#include <ATen/core/Tensor.h>

#include <type_traits>

#include "ops/gpu/kernels/common.hpp"
#include "runtime.hpp"

namespace cxrsev::ops::gpu {

template <class Kernel>
void launch_kernel(c10::Device device, const LaunchShape& shape, const Kernel& kernel) {
  using SharedMemory = Kernel::SharedMemory;
  if (device.is_cuda()) {
    launch_cuda_kernel(typeid(Kernel), &kernel, device, shape, sizeof(SharedMemory));
  } else {
    emulate_kernel(shape, sizeof(SharedMemory),
                   [&](void* shared_memory) { kernel.run(*static_cast<SharedMemory*>(shared_memory)); });
  }
}

// Calls `function` with a value of the C++ type of `dtype`, which is bf16 or fp16.
template <class Function>
void dispatch_half(at::ScalarType dtype, Function function) {
  if (dtype == at::kHalf) {
    function(c10::Half{});
  } else {
    function(c10::BFloat16{});
  }
}

// Converts to a pointer to the elements of `tensor`, or to null if it is undefined. Throws if the dtype differs.
struct DataPointer {
  const at::Tensor& tensor;

  template <class T>
  operator T*() const {  // NOLINT(misc-explicit-constructor)
    return tensor.defined() ? tensor.data_ptr<std::remove_const_t<T>>() : nullptr;
  }
};

// Returns `tensor` if it is undefined, or contiguous and aligned for vector accesses. Otherwise returns such a copy.
at::Tensor make_aligned(const at::Tensor& tensor, at::MemoryFormat memory_format = at::MemoryFormat::Contiguous);

// Returns the number of consecutive rows that a block of a column reduction adds up, if `thread_count` threads process
// each row. It is a multiple of 4, and does not depend on the GPU.
int compute_rows_per_block(int64_t row_count, int64_t thread_count);

// Returns the fp32 sum of the rows of `matrix`, whose width must be a multiple of 8. The order of the additions is
// fixed.
at::Tensor sum_rows(const at::Tensor& matrix);

}  // namespace cxrsev::ops::gpu
