#include "gradient_reducer.hpp"

#include <torch/csrc/autograd/function_hook.h>
#include <torch/csrc/autograd/variable.h>

#include <algorithm>
#include <numeric>

namespace cxrsev {
namespace {

constexpr int64_t gradient_bucket_element_count = 25 * 1024 * 1024 / 4;  // 25 MiB of fp32, as in PyTorch's DDP

// The fused CUDA optimizer kernels are slower on tensors that are not aligned for vector loads.
int64_t compute_padded_numel(const at::Tensor& parameter) { return (parameter.numel() + 15) / 16 * 16; }

}  // namespace

class GradientReducer::GradientReadyHook : public torch::autograd::PostAccumulateGradHook {
 public:
  GradientReadyHook(GradientReducer& reducer, size_t bucket_index) : reducer_(reducer), bucket_index_(bucket_index) {}
  void operator()(const at::Tensor& /*parameter*/) override { reducer_.mark_gradient_ready(bucket_index_); }

 private:
  GradientReducer& reducer_;
  size_t bucket_index_;
};

GradientReducer::GradientReducer(const Model& model, ProcessGroup& process_group) : process_group_(process_group) {
  std::vector<at::Tensor> remaining_parameters = model.parameters();
  std::erase_if(remaining_parameters, [](const at::Tensor& parameter) { return !parameter.requires_grad(); });
  while (!remaining_parameters.empty()) {
    std::vector<at::Tensor> parameters;
    for (int64_t element_count = 0; element_count < gradient_bucket_element_count && !remaining_parameters.empty();
         remaining_parameters.pop_back()) {
      element_count += parameters.emplace_back(remaining_parameters.back()).numel();
    }
    add_bucket(parameters);
  }
}

GradientReducer::~GradientReducer() {
  for (const Bucket& bucket : buckets_) {
    for (const at::Tensor& parameter : bucket.parameters)
      torch::autograd::impl::set_post_acc_grad_hooks(parameter, nullptr);
  }
}

void GradientReducer::add_bucket(const std::vector<at::Tensor>& parameters) {
  const int64_t element_count =
      std::transform_reduce(parameters.begin(), parameters.end(), int64_t{0}, std::plus(), compute_padded_numel);
  Bucket bucket{.flat_gradients = at::empty({element_count}, parameters.front().options()), .parameters = parameters};
  int64_t offset = 0;
  for (const at::Tensor& parameter : parameters) {
    bucket.gradient_views.push_back(bucket.flat_gradients.as_strided(parameter.sizes(), parameter.strides(), offset));
    offset += compute_padded_numel(parameter);
    torch::autograd::impl::set_post_acc_grad_hooks(parameter,
                                                   std::make_unique<GradientReadyHook>(*this, buckets_.size()));
  }
  buckets_.push_back(std::move(bucket));
}

void GradientReducer::begin_step() {
  next_bucket_index_ = 0;
  for (Bucket& bucket : buckets_) {
    bucket.flat_gradients.zero_();
    bucket.pending_gradient_count = 0;
    for (size_t i = 0; i < bucket.parameters.size(); ++i)
      bucket.parameters[i].mutable_grad() = bucket.gradient_views[i];
  }
}

void GradientReducer::prepare_for_last_backward() {
  for (Bucket& bucket : buckets_) bucket.pending_gradient_count = bucket.parameters.size();
}

void GradientReducer::mark_gradient_ready(size_t bucket_index) {
  if (buckets_[bucket_index].pending_gradient_count == 0) return;
  --buckets_[bucket_index].pending_gradient_count;
  while (next_bucket_index_ < buckets_.size() && buckets_[next_bucket_index_].pending_gradient_count == 0)
    process_group_.all_reduce_async(buckets_[next_bucket_index_++].flat_gradients);
}

void GradientReducer::finish_step() {
  while (next_bucket_index_ < buckets_.size())
    process_group_.all_reduce_async(buckets_[next_bucket_index_++].flat_gradients);
  process_group_.wait_all();
}

}  // namespace cxrsev
