#include <ATen/cuda/CUDAGraph.h>
#include <ATen/ops/empty.h>
#include <cuda_runtime_api.h>

#include <memory>
#include <mutex>
#include <set>

#include "cxrsev/core/error.hpp"
#include "cxrsev/core/log.hpp"
#include "cxrsev/core/text.hpp"
#include "engine/device/graph_capture.hpp"

namespace cxrsev {
namespace {

// In this mode, trials on other threads continue during a capture.
constexpr cudaStreamCaptureMode cuda_graph_capture_mode = cudaStreamCaptureModeThreadLocal;

// LibTorch registers every graph with the device's default generator without locking it, so this mutex serializes the
// capture and destruction of graphs.
std::recursive_mutex graphs_mutex;

void delete_graph(at::cuda::CUDAGraph* graph) {
  const std::scoped_lock lock(graphs_mutex);
  delete graph;
}

cudaStreamCaptureStatus get_capture_status() {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  C10_CUDA_CHECK(cudaStreamIsCapturing(c10::cuda::getCurrentCUDAStream(), &status));
  return status;
}

// Ends a failed capture. capture_end() throws on an invalidated capture before it takes the allocators and generators
// out of capture mode, so the invalidated capture is replaced with a valid one of a single node, which is never
// launched.
void abort_capture(at::cuda::CUDAGraph& graph, const at::Tensor& scratch) try {
  const c10::cuda::CUDAStream stream = c10::cuda::getCurrentCUDAStream();
  cudaGraph_t partial_graph = nullptr;
  if (cudaStreamEndCapture(stream, &partial_graph) == cudaSuccess) C10_CUDA_CHECK(cudaGraphDestroy(partial_graph));
  C10_CUDA_CLEAR_ERROR();
  C10_CUDA_CHECK(cudaStreamBeginCapture(stream, cuda_graph_capture_mode));
  scratch.zero_();
  graph.capture_end();
} catch (const c10::Error& error) {
  throw Failure(
      "a CUDA graph capture failed and cannot be aborted; set CXRSEV_CUDA_GRAPHS=0 to train without graphs: {}",
      error.what_without_backtrace());
}

std::shared_ptr<at::cuda::CUDAGraph> create_captured_graph(const std::function<void()>& function,
                                                           const at::Generator& generator) {
  const at::Tensor scratch = at::empty({1}, generator.device());
  // A graph allocates from a private pool, and cannot free the blocks that the warm-up calls left in the cache.
  c10::cuda::CUDACachingAllocator::emptyCache();
  std::shared_ptr<at::cuda::CUDAGraph> graph(new at::cuda::CUDAGraph(), delete_graph);
  graph->register_generator_state(generator);
  graph->capture_begin(at::cuda::graph_pool_handle(), cuda_graph_capture_mode);
  try {
    function();
    TORCH_CHECK(get_capture_status() == cudaStreamCaptureStatusActive, "CUDA invalidated the capture");
  } catch (...) {
    abort_capture(*graph, scratch);
    throw;
  }
  graph->capture_end();
  return graph;
}

}  // namespace

std::function<void()> capture_cuda_graph(const std::function<void()>& function, const at::Generator& generator) {
  if (generator.device().is_cpu() || get_environment_variable("CXRSEV_CUDA_GRAPHS") == "0") return function;

  const std::scoped_lock lock(graphs_mutex);
  try {
    return [graph = create_captured_graph(function, generator)] { graph->replay(); };
  } catch (const c10::Error& error) {
    // Every epoch tries a capture, so each distinct reason is logged once. scripts/gpu_check/ matches this text.
    static std::set<std::string> logged_reasons;
    const std::string reason = split_text(error.what_without_backtrace(), '\n').front();
    if (logged_reasons.insert(reason).second)
      log_warning("CUDA graph capture failed, so training continues without a graph: {}", reason);
    return function;
  }
}

}  // namespace cxrsev
