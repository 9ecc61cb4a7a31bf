// Implements gpu_properties.hpp for a LibTorch build without CUDA.
#include "engine/device/gpu_properties.hpp"

namespace cxrsev {

std::string describe_gpu(int /*gpu_index*/) { return "not usable by this build"; }

std::string find_cuda_driver_error() { return ""; }

}  // namespace cxrsev
