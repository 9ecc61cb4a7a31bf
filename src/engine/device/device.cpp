#include "cxrsev/engine/device/device.hpp"

#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <c10/core/AutogradState.h>
#include <c10/core/DeviceGuard.h>
#include <c10/core/impl/VirtualGuardImpl.h>
#include <malloc.h>

#include <climits>
#include <cstdlib>
#include <mutex>
#include <regex>

#include "cxrsev/core/error.hpp"
#include "cxrsev/core/parallel.hpp"
#include "cxrsev/ops/cpu_precision.hpp"
#include "gpu_properties.hpp"

namespace cxrsev {
namespace {

// LibTorch assigns its 32 pooled streams round-robin even if they are in use, so without this free list the 33rd trial
// could share a stream with a running trial.
std::mutex idle_streams_mutex;
std::vector<c10::Stream> idle_streams;

c10::Stream acquire_cuda_stream(c10::Device device) {
  const std::scoped_lock lock(idle_streams_mutex);
  const auto idle_stream = std::ranges::find(idle_streams, device, &c10::Stream::device);
  if (idle_stream == idle_streams.end())
    return c10::impl::VirtualGuardImpl(device.type()).getStreamFromGlobalPool(device);
  const c10::Stream stream = *idle_stream;
  idle_streams.erase(idle_stream);
  return stream;
}

c10::Device parse_device(const std::string& name) {
  if (!std::regex_match(name, std::regex("auto|cpu|cuda(:[0-9]{1,2})?"))) {
    throw InputError("--device must be auto, cpu, cuda or cuda:N, not '{}'", name);
  }
  if (name == "cpu") return c10::kCPU;
  if (const std::string driver_error = find_cuda_driver_error(); !driver_error.empty()) {
    throw InputError("--device {}: {}. Update the driver, build with CXRSEV_ENV=cuda12, or pass --device cpu", name,
                     driver_error);
  }
  if (name == "auto" && !at::hasCUDA()) return c10::kCPU;
  const int gpu_index = name.starts_with("cuda:") ? std::stoi(name.substr(5)) : 0;
  const auto& cuda = at::detail::getCUDAHooks();
  if (!cuda.isBuilt()) throw InputError("--device {}: cxrsev was built without CUDA", name);
  if (gpu_index >= cuda.deviceCount()) {
    throw InputError("--device {}: GPU index out of range; the CUDA device count is {}", name,
                     static_cast<int>(cuda.deviceCount()));
  }
  return {c10::kCUDA, static_cast<c10::DeviceIndex>(gpu_index)};
}

Precision select_fastest_precision(c10::Device device) {
  if (device.is_cpu()) return ops::select_fastest_cpu_precision();
  // This hook returns true from compute capability 8.0, and needs no CUDA headers.
  const c10::DeviceGuard device_guard(device);
  return at::detail::getCUDAHooks().supportsBFloat16ConvolutionWithCuDNNv8() ? Precision::bf16 : Precision::fp16;
}

void configure_libtorch(c10::Device device) {
  at::set_num_threads(get_thread_count());
  if (device.is_cuda()) {
    setenv("CUBLAS_WORKSPACE_CONFIG", ":4096:8", /*replace=*/0);
    at::globalContext().setDeterministicAlgorithms(true, /*warn_only=*/false);
    at::globalContext().setDeterministicFillUninitializedMemory(false);
    // cuDNN's default rounds the operands of fp32 convolutions to TF32's 10-bit mantissa.
    at::globalContext().setAllowTF32CuDNN(false);
  } else {
    // By default, malloc calls mmap for each large tensor, so the OS kernel zeroes its pages at every step.
    mallopt(M_MMAP_MAX, 0);
    mallopt(M_TRIM_THRESHOLD, INT_MAX);
    mallopt(M_ARENA_MAX, 1);  // the arenas of other threads ignore M_MMAP_MAX
  }
}

}  // namespace

Precision DeviceOptions::get_precision() const {
  if (dtype == c10::kFloat) return use_int16_gemm ? Precision::int16 : Precision::fp32;
  return dtype == c10::kBFloat16 ? Precision::bf16 : Precision::fp16;
}

std::string DeviceOptions::to_string() const {
  const std::string thread_suffix = device.is_cpu() ? fmt::format(", {} threads", at::get_num_threads()) : "";
  return fmt::format("{}, {}{}", device.str(), get_precision_name(), thread_suffix);
}

DeviceOptions init_device(const std::string& device, Precision precision) {
  DeviceOptions options{.device = parse_device(device)};
  configure_libtorch(options.device);
  if (precision == Precision::automatic) precision = select_fastest_precision(options.device);
  options.use_int16_gemm = precision == Precision::int16;
  if (options.use_int16_gemm && !ops::supports_int16_gemm(options.device)) {
    throw InputError("train.precision int16 requires a CPU with AVX2, but the device is {}",
                     options.device.is_cpu() ? "a CPU without it" : options.device.str());
  }
  if (precision == Precision::bf16) options.dtype = c10::kBFloat16;
  if (precision == Precision::fp16) options.dtype = c10::kHalf;
  return options;
}

DedicatedStreamGuard::DedicatedStreamGuard(c10::Device device) {
  if (device.is_cpu()) return;
  guard_.reset_stream(acquire_cuda_stream(device));
  // With multithreaded autograd, the backward passes of all trials would be serialized on the device's single autograd
  // thread.
  c10::AutogradState::get_tls_state().set_multithreading_enabled(false);
}

DedicatedStreamGuard::~DedicatedStreamGuard() {
  const std::scoped_lock lock(idle_streams_mutex);
  if (const auto stream = guard_.current_stream()) idle_streams.push_back(*stream);
}

at::Tensor copy_to_device_async(const at::Tensor& tensor, c10::Device device) {
  return device.is_cpu() ? tensor : tensor.pin_memory().to(device, /*non_blocking=*/true);
}

size_t compute_micro_batch_size(const Model& model, c10::Device device, size_t batch_size) {
  if (!device.is_cpu()) return batch_size;
  const size_t micro_batch_count = 1 + (batch_size - 1) / model.get_cpu_micro_batch_size();
  return 1 + (batch_size - 1) / micro_batch_count;
}

void rethrow_torch_error(const c10::Error& error) {
  const std::string reason = error.what_without_backtrace();
  if (reason.find("out of memory") == std::string::npos && reason.find("allocate memory") == std::string::npos) {
    throw Failure("LibTorch failed: {}", reason);
  }
  throw Failure(
      "out of memory. In training, lower train.batch_size and raise train.accumulation. An equal product gives the "
      "same gradient updates, except with batch norm, which computes its statistics over train.batch_size images ({})",
      split_text(reason, '\n').front());
}

}  // namespace cxrsev
