// Compiles and launches kernels on a GPU. The build selects the definitions in cuda/ or no_cuda/.
#pragma once

#include <c10/core/Device.h>

#include <functional>
#include <typeinfo>

#include "emulator.hpp"

namespace cxrsev::ops::gpu {

// Returns 10 * major + minor.
int get_compute_capability(c10::Device device);

// Returns true if the current stream of `device` is being captured into a CUDA graph.
bool is_capturing_graph(c10::Device device);

// Launches `kernel`, an object of `kernel_type`, on the current stream. The first launch of a type compiles it with
// NVRTC.
void launch_cuda_kernel(const std::type_info& kernel_type, const void* kernel, c10::Device device,
                        const LaunchShape& shape, size_t shared_memory_bytes);

// Calls `side_stream_work` on a side stream and `current_stream_work` on the current stream. Both follow the current
// stream's earlier work and precede its later work, so the caller needs no other synchronization. A CUDA graph captures
// them as two branches.
void run_on_two_streams(c10::Device device, const std::function<void()>& side_stream_work,
                        const std::function<void()>& current_stream_work);

}  // namespace cxrsev::ops::gpu
