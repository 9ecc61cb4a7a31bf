// Implements graph_capture.hpp for a LibTorch build without CUDA.
#include "engine/device/graph_capture.hpp"

namespace cxrsev {

std::function<void()> capture_cuda_graph(const std::function<void()>& function, const at::Generator& /*generator*/) {
  return function;
}

}  // namespace cxrsev
