// Captures CUDA graphs. The build selects the definition in cuda/ or no_cuda/.
#pragma once

#include <ATen/core/Generator.h>

#include <functional>

namespace cxrsev {

// Returns a callable that replays `function` on the same tensors. The capture itself does not modify them. If the
// capture fails, this logs a warning and returns `function`.
std::function<void()> capture_cuda_graph(const std::function<void()>& function, const at::Generator& generator);

}  // namespace cxrsev
