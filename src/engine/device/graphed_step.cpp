#include "cxrsev/engine/device/graphed_step.hpp"

#include <algorithm>

#include "graph_capture.hpp"

namespace cxrsev {

at::Tensor GraphedStep::operator()(const Tensors& inputs) {
  // Libraries select kernels and allocate workspaces on first use, which must not happen during capture.
  constexpr int warm_up_call_count = 2;
  if (!std::ranges::equal(inputs, static_inputs_, {}, &at::Tensor::sizes, &at::Tensor::sizes)) {
    static_output_.reset();
    replay_graph_ = nullptr;  // frees the graph's memory pool for the warm-up calls
    same_shape_call_count_ = 0;
    static_inputs_.clear();
    for (const at::Tensor& input : inputs) static_inputs_.push_back(input.new_empty(input.sizes()));
  }
  if (++same_shape_call_count_ <= warm_up_call_count) return step_function_(inputs);

  for (size_t i = 0; i < inputs.size(); ++i) static_inputs_[i].copy_(inputs[i]);
  if (!replay_graph_)
    replay_graph_ = capture_cuda_graph([this] { static_output_ = step_function_(static_inputs_); }, generator_);
  replay_graph_();
  return static_output_;
}

}  // namespace cxrsev
