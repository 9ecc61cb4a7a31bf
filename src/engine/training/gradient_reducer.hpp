// All-reduces gradients in buckets, overlapped with the backward pass, like PyTorch's DistributedDataParallel.
#pragma once

#include <ATen/ATen.h>

#include <vector>

#include "cxrsev/engine/device/process_group.hpp"
#include "cxrsev/models/model.hpp"

namespace cxrsev {

// For each step, call begin_step(), run the backward passes with prepare_for_last_backward() before the last one, and
// call finish_step(). The gradients then hold their sums over all ranks.
class GradientReducer {
 public:
  GradientReducer(const Model& model, ProcessGroup& process_group);
  ~GradientReducer();
  GradientReducer(const GradientReducer&) = delete;
  GradientReducer& operator=(const GradientReducer&) = delete;

  // Zeroes the buckets and makes each gradient a view into its bucket, which avoids a copy.
  void begin_step();
  void prepare_for_last_backward();
  void finish_step();

 private:
  class GradientReadyHook;
  struct Bucket {
    at::Tensor flat_gradients;
    std::vector<at::Tensor> parameters;
    std::vector<at::Tensor> gradient_views;
    size_t pending_gradient_count = 0;  // gradients that the step's last backward pass has yet to produce
  };

  void add_bucket(const std::vector<at::Tensor>& parameters);
  void mark_gradient_ready(size_t bucket_index);

  ProcessGroup& process_group_;
  std::vector<Bucket> buckets_;  // in reverse parameter order, as the backward pass produces gradients
  size_t next_bucket_index_ = 0;
};

}  // namespace cxrsev
