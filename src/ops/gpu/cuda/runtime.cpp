#include "ops/gpu/runtime.hpp"

#include <c10/core/Event.h>
#include <c10/cuda/CUDAGuard.h>
#include <c10/util/ScopeExit.h>
#include <c10/util/Type.h>
#include <cuda_runtime_api.h>
#include <nvrtc.h>

#include <array>
#include <map>
#include <mutex>
#include <typeindex>
#include <vector>

#include "cxrsev/core/error.hpp"

namespace cxrsev::ops::gpu {
namespace {

void check_nvrtc(nvrtcResult result) {
  if (result != NVRTC_SUCCESS) throw Failure("NVRTC failed: {}", nvrtcGetErrorString(result));
}

// Returns the machine code of one kernel type. scripts/compile_kernels.py passes the same options.
std::string compile_kernel(const std::string& type_name, int compute_capability) {
  const std::vector<std::pair<const char*, const char*>> files{
#include "kernel_sources.inc"
  };
  std::string source;
  std::vector<const char*> names;
  std::vector<const char*> contents;
  for (const auto& [name, text] : files) {
    source += fmt::format("#include \"{}\"\n", name);
    names.push_back(name);
    contents.push_back(text);
  }
  source += fmt::format("CXRSEV_DEFINE_ENTRY_POINT(run_kernel, {})\n", type_name);
  nvrtcProgram program = nullptr;
  check_nvrtc(nvrtcCreateProgram(&program, source.c_str(), "kernel.cu", static_cast<int>(files.size()), contents.data(),
                                 names.data()));
  const auto program_guard = c10::make_scope_exit([&] { nvrtcDestroyProgram(&program); });

  // The suffix enables Hopper's wgmma instructions.
  const std::string architecture =
      fmt::format("-arch=sm_{}{}", compute_capability, compute_capability == 90 ? "a" : "");
  const std::array options{"-std=c++20", "-default-device", architecture.c_str()};
  size_t size = 0;
  if (nvrtcCompileProgram(program, options.size(), options.data()) != NVRTC_SUCCESS) {
    check_nvrtc(nvrtcGetProgramLogSize(program, &size));
    std::vector<char> log(size + 1);
    check_nvrtc(nvrtcGetProgramLog(program, log.data()));
    // A warning about a deprecated architecture may precede the first error.
    const std::string_view messages(log.data());
    const size_t error_index = messages.find("error");
    const size_t line_index = error_index == std::string_view::npos ? 0 : messages.rfind('\n', error_index) + 1;
    throw Failure("NVRTC cannot compile {} with {}: {}", type_name, architecture, messages.substr(line_index));
  }
  check_nvrtc(nvrtcGetCUBINSize(program, &size));
  std::string machine_code(size, '\0');
  check_nvrtc(nvrtcGetCUBIN(program, machine_code.data()));
  return machine_code;
}

struct LoadedKernel {
  std::string machine_code;  // CUDA loads it lazily
  cudaKernel_t handle = nullptr;
};

cudaKernel_t get_or_load_kernel(const std::type_info& kernel_type, c10::Device device, size_t shared_memory_bytes) {
  static std::mutex mutex;
  static std::map<std::pair<std::type_index, c10::DeviceIndex>, LoadedKernel> kernels;
  const std::scoped_lock lock(mutex);
  LoadedKernel& kernel = kernels[{kernel_type, device.index()}];
  if (kernel.handle != nullptr) return kernel.handle;

  kernel.machine_code = compile_kernel(c10::demangle(kernel_type.name()), get_compute_capability(device));
  cudaLibrary_t library = nullptr;
  cudaKernel_t handle = nullptr;
  C10_CUDA_CHECK(cudaLibraryLoadData(&library, kernel.machine_code.data(), nullptr, nullptr, 0, nullptr, nullptr, 0));
  C10_CUDA_CHECK(cudaLibraryGetKernel(&handle, library, "run_kernel"));
  C10_CUDA_CHECK(
      cudaFuncSetAttribute(handle, cudaFuncAttributeMaxDynamicSharedMemorySize, static_cast<int>(shared_memory_bytes)));
  return kernel.handle = handle;
}

// LibTorch's pooled streams may belong to another trial, which must not become part of this trial's graph capture.
c10::cuda::CUDAStream get_or_create_side_stream(const c10::cuda::CUDAStream& stream) {
  static std::mutex mutex;
  static std::map<std::pair<cudaStream_t, c10::DeviceIndex>, cudaStream_t> side_streams;
  const std::scoped_lock lock(mutex);
  cudaStream_t& side_stream = side_streams[{stream.stream(), stream.device_index()}];
  if (side_stream == nullptr) C10_CUDA_CHECK(cudaStreamCreateWithFlags(&side_stream, cudaStreamNonBlocking));
  return c10::cuda::getStreamFromExternal(side_stream, stream.device_index());
}

void wait_for_stream(c10::Stream waiting_stream, c10::Stream awaited_stream) {
  c10::Event event(c10::kCUDA);
  event.record(awaited_stream);
  event.block(waiting_stream);
}

}  // namespace

int get_compute_capability(c10::Device device) {
  if (device.is_cpu()) return 0;
  int major = 0;
  int minor = 0;
  C10_CUDA_CHECK(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, device.index()));
  C10_CUDA_CHECK(cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, device.index()));
  return 10 * major + minor;
}

bool is_capturing_graph(c10::Device device) {
  if (device.is_cpu()) return false;
  const c10::cuda::CUDAGuard device_guard(device);
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  C10_CUDA_CHECK(cudaStreamIsCapturing(c10::cuda::getCurrentCUDAStream(), &status));
  return status != cudaStreamCaptureStatusNone;
}

void launch_cuda_kernel(const std::type_info& kernel_type, const void* kernel, c10::Device device,
                        const LaunchShape& shape, size_t shared_memory_bytes) {
  const c10::cuda::CUDAGuard device_guard(device);
  void* argument = const_cast<void*>(kernel);
  C10_CUDA_CHECK(cudaLaunchKernel(get_or_load_kernel(kernel_type, device, shared_memory_bytes),
                                  dim3(shape.block_count_x, shape.block_count_y), dim3(shape.thread_count), &argument,
                                  shared_memory_bytes, c10::cuda::getCurrentCUDAStream()));
}

void run_on_two_streams(c10::Device device, const std::function<void()>& side_stream_work,
                        const std::function<void()>& current_stream_work) {
  if (device.is_cpu()) {
    side_stream_work();
    current_stream_work();
    return;
  }
  // The caching allocator reuses a block on the stream that allocated it. That is safe here without record_stream(),
  // because each stream waits for the other before it allocates again.
  const c10::cuda::CUDAGuard device_guard(device);
  const c10::cuda::CUDAStream stream = c10::cuda::getCurrentCUDAStream();
  const c10::cuda::CUDAStream side_stream = get_or_create_side_stream(stream);
  wait_for_stream(side_stream, stream);
  try {
    {
      const c10::cuda::CUDAStreamGuard stream_guard(side_stream);
      side_stream_work();
    }
    current_stream_work();
  } catch (const c10::OutOfMemoryError&) {
    // The capture is still valid, and cannot end until the side stream has joined it.
    wait_for_stream(stream, side_stream);
    throw;
  }
  wait_for_stream(stream, side_stream);
}

}  // namespace cxrsev::ops::gpu
