#include "cxrsev/engine/training/optimizer.hpp"

#include <ATen/ATen.h>

namespace cxrsev {
namespace {

// These constants are PyTorch's defaults.
constexpr double initial_loss_scale = 65536;
constexpr int64_t loss_scale_growth_interval = 2000;

void clip_grad_norm(const std::vector<at::Tensor>& gradients, double max_norm) {
  const at::Tensor norm = at::stack(at::_foreach_norm(gradients)).norm();
  at::_foreach_mul_(gradients, (max_norm / (norm + 1e-6)).clamp_max(1));
}

}  // namespace

at::Tensor create_learning_rate_tensor(double learning_rate, c10::Device device) {
  // The fused CUDA kernels accept only an fp32 learning rate.
  return at::full({}, learning_rate, at::device(device).dtype(device.is_cpu() ? at::kDouble : at::kFloat));
}

Optimizer::Optimizer(const Model& model, TrainConfig config, bool scale_loss)
    : config_(std::move(config)), loss_scaling_enabled_(scale_loss) {
  const auto register_state = [&](const std::string& name, const at::Tensor& tensor) {
    return state_dict_["optimizer." + name] = tensor;
  };
  for (const auto& item : model.named_parameters()) {
    if (!item.value().requires_grad()) continue;
    parameters_.push_back(item.value());
    first_moments_.push_back(register_state("first." + item.key(), at::zeros_like(item.value())));
    if (config_.optimizer != OptimizerKind::sgd) {
      second_moments_.push_back(register_state("second." + item.key(), at::zeros_like(item.value())));
    }
  }
  const at::TensorOptions options = first_moments_.front().options();
  step_count_ = register_state("steps", at::zeros({}, options));
  loss_scale_ = register_state("loss_scale", at::full({}, initial_loss_scale, options));
  steps_since_overflow_ = register_state("steps_since_overflow", at::zeros({}, options.dtype(at::kInt)));
}

void Optimizer::zero_grad() {
  for (const at::Tensor& parameter : parameters_) parameter.mutable_grad().reset();
}

void Optimizer::backward(const at::Tensor& loss) const {
  (loss_scaling_enabled_ ? loss * loss_scale_ : loss).backward();
}

void Optimizer::step(const at::Tensor& learning_rate) {
  const at::NoGradGuard no_grad;
  std::vector<at::Tensor> gradients;
  for (const at::Tensor& parameter : parameters_) gradients.push_back(std::move(parameter.mutable_grad()));

  std::optional<at::Tensor> found_inf;
  if (loss_scaling_enabled_) {
    found_inf = at::zeros_like(step_count_);
    at::_amp_foreach_non_finite_check_and_unscale_(gradients, *found_inf, loss_scale_.reciprocal());
    at::_amp_update_scale_(loss_scale_, steps_since_overflow_, *found_inf, 2, 0.5, loss_scale_growth_interval);
    step_count_.sub_(*found_inf);
  }
  step_count_.add_(1);
  if (config_.clip_norm > 0) clip_grad_norm(gradients, config_.clip_norm);
  update_parameters(gradients, learning_rate, found_inf);
  // PackedWeightCache detects a weight update by the tensor's version counter, which the fused kernels do not
  // increment.
  for (const at::Tensor& parameter : parameters_) parameter.unsafeGetTensorImpl()->bump_version();
}

void Optimizer::update_parameters(const std::vector<at::Tensor>& gradients, const at::Tensor& learning_rate,
                                  const std::optional<at::Tensor>& found_inf) {
  if (config_.optimizer == OptimizerKind::sgd) {
    at::_fused_sgd_(parameters_, gradients, config_.momentum > 0 ? first_moments_ : at::TensorList(),
                    config_.weight_decay, config_.momentum, learning_rate, /*dampening=*/0, /*nesterov=*/false,
                    /*maximize=*/false, /*is_first_step=*/false, /*grad_scale=*/{}, found_inf);
    half_weight_cache_.refresh();
    return;
  }
  ops::step_adam({parameters_, gradients, first_moments_, second_moments_, learning_rate, step_count_, found_inf},
                 {.beta1 = config_.momentum,
                  .weight_decay = config_.weight_decay,
                  .is_weight_decay_decoupled = config_.optimizer == OptimizerKind::adamw},
                 half_weight_cache_);
}

}  // namespace cxrsev
