#include "cxrsev/engine/device/hardware.hpp"

#include <ATen/Version.h>
#include <ATen/detail/CUDAHooksInterface.h>
#include <fmt/format.h>
#include <torch/version.h>

#include "cxrsev/core/parallel.hpp"
#include "cxrsev/engine/device/device.hpp"
#include "gpu_properties.hpp"

namespace cxrsev {

LibraryVersions get_engine_versions() {
  LibraryVersions versions{{"LibTorch", TORCH_VERSION}};
  if (const auto& cuda = at::detail::getCUDAHooks(); cuda.isBuilt()) {
    versions["CUDA"] = fmt::format("{}.{}", cuda.versionCUDART() / 1000, cuda.versionCUDART() % 1000 / 10);
  }
  return versions;
}

std::map<std::string, std::string> describe_devices() {
  std::map<std::string, std::string> devices{
      {"cpu", fmt::format("{}, {} threads, trains in {}", at::get_cpu_capability(), get_thread_count(),
                          init_device("cpu", Precision::automatic).get_precision_name())}};
  for (int gpu_index = 0; at::hasCUDA() && gpu_index < at::detail::getCUDAHooks().deviceCount(); ++gpu_index) {
    devices[fmt::format("cuda:{}", gpu_index)] = describe_gpu(gpu_index);
  }
  return devices;
}

bool is_ampere_or_later(int gpu_index) {
  return init_device(fmt::format("cuda:{}", gpu_index), Precision::automatic).dtype == c10::kBFloat16;
}

}  // namespace cxrsev
