// Implements runtime.hpp for a LibTorch build without CUDA, in which every tensor is on the CPU.
#include "ops/gpu/runtime.hpp"

#include "cxrsev/core/error.hpp"

namespace cxrsev::ops::gpu {

int get_compute_capability(c10::Device /*device*/) { return 0; }

bool is_capturing_graph(c10::Device /*device*/) { return false; }

void launch_cuda_kernel(const std::type_info& /*kernel_type*/, const void* /*kernel*/, c10::Device device,
                        const LaunchShape& /*shape*/, size_t /*shared_memory_bytes*/) {
  throw Failure("cannot launch a kernel on {}: cxrsev was built without CUDA", device.str());
}

void run_on_two_streams(c10::Device /*device*/, const std::function<void()>& side_stream_work,
                        const std::function<void()>& current_stream_work) {
  side_stream_work();
  current_stream_work();
}

}  // namespace cxrsev::ops::gpu
