#include <c10/core/Device.h>
#include <c10/cuda/CUDAException.h>
#include <cuda_runtime_api.h>
#include <fmt/format.h>

#include "engine/device/gpu_properties.hpp"

// LibTorch declares this function in a header that also requires the cuBLAS, cuSPARSE and cuSOLVER headers.
namespace at::cuda {
cudaDeviceProp* getDeviceProperties(c10::DeviceIndex device);  // NOLINT(readability-identifier-naming)
}

namespace cxrsev {

std::string describe_gpu(int gpu_index) {
  const cudaDeviceProp& properties = *at::cuda::getDeviceProperties(static_cast<c10::DeviceIndex>(gpu_index));
  // Only the first fields of cudaDeviceProp are at the same offsets in CUDA 12 and 13, and a PyTorch wheel can combine
  // the headers of one version with the runtime of the other. The compute capability is therefore read with
  // cudaDeviceGetAttribute().
  int major = 0;
  int minor = 0;
  C10_CUDA_CHECK(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, gpu_index));
  C10_CUDA_CHECK(cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, gpu_index));
  return fmt::format("{}, {} GiB, compute capability {}.{}", properties.name, properties.totalGlobalMem >> 30, major,
                     minor);
}

std::string find_cuda_driver_error() {
  int device_count = 0;
  const cudaError_t error = cudaGetDeviceCount(&device_count);
  if (error == cudaSuccess) return "";
  C10_CUDA_CLEAR_ERROR();
  // cudaGetDeviceCount() also returns cudaErrorInsufficientDriver if no driver is installed; `driver_version` is then
  // 0.
  int driver_version = 0;
  if (cudaDriverGetVersion(&driver_version) != cudaSuccess || driver_version == 0) return "";
  if (error == cudaErrorNoDevice || error == cudaErrorStubLibrary) return "";
  return fmt::format("the NVIDIA driver supports CUDA {}.{}, and CUDA reports: {}", driver_version / 1000,
                     driver_version % 1000 / 10, cudaGetErrorString(error));
}

}  // namespace cxrsev
