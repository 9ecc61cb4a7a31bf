// Implements AdamW, Adam and SGD with fused kernels, gradient clipping, and fp16 loss scaling. No method
// synchronizes the device.
#pragma once

#include "cxrsev/formats/config/config.hpp"
#include "cxrsev/models/model.hpp"
#include "cxrsev/ops/fused_ops.hpp"

namespace cxrsev {

at::Tensor create_learning_rate_tensor(double learning_rate, c10::Device device);

class Optimizer {
 public:
  Optimizer(const Model& model, TrainConfig config, bool scale_loss);

  // Discards the gradients that an incomplete step left, as a failed graph capture does.
  void zero_grad();
  // Accumulates the gradients of `loss`, scaled if loss scaling is enabled.
  void backward(const at::Tensor& loss) const;
  // Updates the parameters and releases the gradients. With loss scaling, an overflow skips the update and halves the
  // scale. `learning_rate` comes from create_learning_rate_tensor(), so that it can change between CUDA graph replays.
  void step(const at::Tensor& learning_rate);

  // The tensors share storage with the optimizer's state.
  const TensorMap& state_dict() const { return state_dict_; }
  // step() keeps the copies in this cache equal to the parameters. Load a checkpoint before a forward pass fills it.
  ops::HalfWeightCache& half_weight_cache() { return half_weight_cache_; }

 private:
  void update_parameters(const std::vector<at::Tensor>& gradients, const at::Tensor& learning_rate,
                         const std::optional<at::Tensor>& found_inf);

  TrainConfig config_;
  bool loss_scaling_enabled_;
  std::vector<at::Tensor> parameters_;
  std::vector<at::Tensor> first_moments_;
  std::vector<at::Tensor> second_moments_;
  at::Tensor step_count_;
  at::Tensor loss_scale_;
  at::Tensor steps_since_overflow_;
  TensorMap state_dict_;
  ops::HalfWeightCache half_weight_cache_;
};

}  // namespace cxrsev
