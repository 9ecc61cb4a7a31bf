// Runs a step function repeatedly on new inputs. On a GPU it is captured as a CUDA graph, which replaces thousands of
// kernel launches with one.
#pragma once

#include <ATen/core/Generator.h>
#include <ATen/core/Tensor.h>

#include <functional>
#include <vector>

namespace cxrsev {

class GraphedStep {
 public:
  using Tensors = std::vector<at::Tensor>;
  using StepFunction = std::function<at::Tensor(const Tensors&)>;

  // Everything that varies between calls must be an input, and `step_function` must use only `generator` for random
  // numbers. If capture fails, for example because `step_function` synchronizes the device, the function is called
  // again without a graph, so it must not depend on host state that an incomplete call leaves behind.
  GraphedStep(StepFunction step_function, at::Generator generator)
      : step_function_(std::move(step_function)), generator_(std::move(generator)) {}
  GraphedStep(const GraphedStep&) = delete;
  GraphedStep& operator=(const GraphedStep&) = delete;

  // Runs two warm-up calls directly, then captures and replays. A change of input shapes restarts this sequence. The
  // returned tensor is valid until the next call.
  at::Tensor operator()(const Tensors& inputs);

 private:
  StepFunction step_function_;
  at::Generator generator_;
  int same_shape_call_count_ = 0;  // consecutive calls with the same input shapes
  Tensors static_inputs_;
  at::Tensor static_output_;
  std::function<void()> replay_graph_;
};

}  // namespace cxrsev
