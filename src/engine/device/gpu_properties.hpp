// Queries the CUDA runtime. The build selects the definitions in cuda/ or no_cuda/.
#pragma once

#include <string>

namespace cxrsev {

// Returns the GPU's name, memory size and compute capability, without allocating device memory.
std::string describe_gpu(int gpu_index);

// Returns why CUDA cannot use an installed NVIDIA driver, or an empty string if it can or none is installed.
std::string find_cuda_driver_error();

}  // namespace cxrsev
