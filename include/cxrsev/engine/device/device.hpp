// Selects the device and precision of a model, and provides device utilities.
#pragma once

#include <c10/core/Device.h>
#include <c10/core/ScalarType.h>
#include <c10/core/StreamGuard.h>
#include <c10/util/Exception.h>

#include <string>

#include "cxrsev/formats/config/config.hpp"
#include "cxrsev/models/model.hpp"

namespace cxrsev {

struct DeviceOptions {
  c10::Device device = c10::kCPU;
  c10::ScalarType dtype = c10::kFloat;  // of the activations
  bool use_int16_gemm = false;          // every forward pass must pass this to an ops::Int16GemmGuard

  // Returns a description such as "cpu, bf16, 2 threads" or "cuda:0, bf16".
  std::string to_string() const;
  Precision get_precision() const;
  std::string get_precision_name() const { return precision_names[static_cast<size_t>(get_precision())]; }
};

// `device` is auto, cpu, cuda or cuda:N. Also sets LibTorch's thread count and enables deterministic kernels.
DeviceOptions init_device(const std::string& device, Precision precision);

// Gives the current thread a dedicated CUDA stream, so that concurrent trials overlap and CUDA graphs can be captured.
class DedicatedStreamGuard {
 public:
  explicit DedicatedStreamGuard(c10::Device device);
  ~DedicatedStreamGuard();

 private:
  c10::OptionalStreamGuard guard_;
};

// Copies through pinned memory, without synchronizing the device.
at::Tensor copy_to_device_async(const at::Tensor& tensor, c10::Device device);

// Returns the number of images per forward pass. On a GPU this is `batch_size`.
size_t compute_micro_batch_size(const Model& model, c10::Device device, size_t batch_size);

// Rethrows `error` as a Failure without its stack trace, adding advice if it is an out-of-memory error.
[[noreturn]] void rethrow_torch_error(const c10::Error& error);

}  // namespace cxrsev
