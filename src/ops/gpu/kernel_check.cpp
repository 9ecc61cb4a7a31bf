#include "kernel_check.hpp"

#include <ATen/ATen.h>
#include <ATen/CPUGeneratorImpl.h>
#include <torch/csrc/autograd/autograd.h>

#include <map>
#include <mutex>
#include <tuple>

#include "cxrsev/core/error.hpp"
#include "cxrsev/core/log.hpp"
#include "cxrsev/core/text.hpp"
#include "cxrsev/ops/fused_ops.hpp"
#include "runtime.hpp"

namespace cxrsev::ops {
namespace {

thread_local bool is_gpu_emulation_enabled = false;

bool are_gpu_kernels_enabled(c10::Device device) {
  if (!device.is_cuda()) return is_gpu_emulation_enabled;
  constexpr int min_compute_capability = 70;  // for __grid_constant__
  return get_environment_variable("CXRSEV_CUDA_KERNELS") != "0" &&
         gpu::get_compute_capability(device) >= min_compute_capability;
}

// Returns the outputs of `function`, followed by the gradients of a random projection of them.
std::vector<at::Tensor> compute_outputs_and_gradients(const gpu::MultiTensorFunction& function,
                                                      std::vector<at::Tensor> inputs) {
  const at::AutoGradMode grad_mode(true);
  for (at::Tensor& input : inputs) input = input.detach().requires_grad_();
  std::vector<at::Tensor> results = function(inputs);
  std::vector<at::Tensor> grad_outputs;
  for (const at::Tensor& output : results) {
    const uint64_t seed = 100 + grad_outputs.size();
    grad_outputs.push_back(
        gpu::create_check_input(output.sizes(), output.device(), at::kBFloat16, seed).to(output.scalar_type()));
  }
  std::ranges::copy(torch::autograd::grad(results, inputs, grad_outputs), std::back_inserter(results));
  return results;
}

}  // namespace

GpuEmulationGuard::GpuEmulationGuard() : was_enabled_(std::exchange(is_gpu_emulation_enabled, true)) {}
GpuEmulationGuard::~GpuEmulationGuard() { is_gpu_emulation_enabled = was_enabled_; }

bool prefers_fused_operators(c10::Device device, at::ScalarType dtype) {
  return (dtype == at::kBFloat16 || dtype == at::kHalf) && are_gpu_kernels_enabled(device);
}

bool gpu::verify_kernel(std::string_view kernel_name, c10::Device device, at::ScalarType dtype,
                        const std::function<void(c10::Device, at::ScalarType)>& run_check) {
  if (!prefers_fused_operators(device, dtype)) return false;
  static std::mutex mutex;
  static std::map<std::tuple<std::string_view, c10::DeviceType, c10::DeviceIndex, at::ScalarType>, bool> results;
  const std::scoped_lock lock(mutex);
  const std::tuple key{kernel_name, device.type(), device.index(), dtype};
  if (const auto result = results.find(key); result != results.end()) return result->second;
  if (is_capturing_graph(device)) return false;
  try {
    run_check(device, dtype);
    return results[key] = true;
  } catch (const c10::OutOfMemoryError&) {
    throw;  // an allocation failure is not a check failure, so no result is stored
  } catch (const std::exception& error) {
    // scripts/gpu_check/ matches this text.
    log_warning("the {} kernel failed its check in {} on {}, so a slower implementation replaces it: {}", kernel_name,
                c10::toString(dtype), device.str(), split_text(error.what(), '\n').front());
    return results[key] = false;
  }
}

at::Tensor gpu::create_check_input(at::IntArrayRef shape, c10::Device device, at::ScalarType dtype, uint64_t seed) {
  return at::randn(shape, at::detail::createCPUGenerator(seed)).to(device, dtype);
}

void gpu::require_close(std::string_view tensor_name, const at::Tensor& actual, const at::Tensor& expected,
                        double tolerance) {
  const at::Tensor expected_values = expected.detach().to(at::kCPU, at::kFloat);
  const at::Tensor difference = actual.detach().to(at::kCPU, at::kFloat) - expected_values;
  const auto error = (difference.norm() / expected_values.norm()).item<double>();
  if (std::isnan(error) || error > tolerance)
    throw Failure("{} has a relative error of {:.2g} against ATen, expected at most {}", tensor_name, error, tolerance);
}

void gpu::compare_with_reference(const std::vector<at::Tensor>& inputs, const MultiTensorFunction& run_kernel,
                                 const MultiTensorFunction& run_reference) {
  constexpr double tolerance = 1e-2;
  std::vector<at::Tensor> fp32_inputs;
  for (const at::Tensor& input : inputs) fp32_inputs.push_back(input.to(at::kFloat));
  const std::vector<at::Tensor> actual = compute_outputs_and_gradients(run_kernel, inputs);
  const std::vector<at::Tensor> expected = compute_outputs_and_gradients(run_reference, fp32_inputs);
  const size_t output_count = actual.size() - inputs.size();
  for (size_t i = 0; i < actual.size(); ++i) {
    require_close(
        i < output_count ? fmt::format("output {}", i) : fmt::format("the gradient of input {}", i - output_count),
        actual[i], expected[i], tolerance);
  }
}

}  // namespace cxrsev::ops
