#include "step_runner.hpp"

#include <ATen/ATen.h>

#include "cxrsev/engine/data/augment.hpp"
#include "cxrsev/models/layers/convolution.hpp"
#include "cxrsev/ops/cpu_precision.hpp"

namespace cxrsev {
namespace {

std::shared_ptr<Model> move_model_to_device(std::shared_ptr<Model> model, c10::Device device) {
  model->to(device);
  return model;
}

}  // namespace

StepRunner::StepRunner(const Config& config, std::shared_ptr<Model> model, const Objective& objective,
                       const DeviceOptions& device_options)
    : config_(config),
      objective_(objective),
      device_options_(device_options),
      model_(move_model_to_device(std::move(model), device_options.device)),
      optimizer_(*model_, config.train, /*scale_loss=*/device_options.dtype == at::kHalf),
      generator_(at::globalContext().defaultGenerator(device_options.device).clone()) {}

TensorMap StepRunner::state_dict() const {
  TensorMap tensors = model_->state_dict();
  tensors.insert(optimizer_.state_dict().begin(), optimizer_.state_dict().end());
  return tensors;
}

void StepRunner::set_process_group(std::unique_ptr<ProcessGroup> group) {
  process_group_ = std::move(group);
  gradient_reducer_ = std::make_unique<GradientReducer>(*model_, *process_group_);
  const at::Tensor rank_weight = at::ones({}, at::device(device_options_.device).dtype(at::kDouble));
  for (const auto& module : model_->modules()) {
    if (auto* norm = dynamic_cast<BatchNorm*>(module.get())) {
      norm->enable_sync_batch_norm(std::bind_front(&ProcessGroup::all_reduce, process_group_.get()),
                                   sync_batch_norm_rank_weight_ = rank_weight);
    }
  }
}

void StepRunner::begin_training(const TrainingStage& stage) {
  model_->train();
  // train_step() appends the learning rate to the flattened batch.
  step_function_ = [this, stage](const GraphedStep::Tensors& inputs) {
    return execute_train_step(stage, Batch::unflatten(inputs), inputs.back());
  };
  // Data-parallel training uses no CUDA graph, because capturing collective operations could deadlock the ranks.
  if (gradient_reducer_) return;
  step_function_ = [graphed_step = std::make_shared<GraphedStep>(step_function_, generator_)](
                       const GraphedStep::Tensors& inputs) { return (*graphed_step)(inputs); };
}

at::Tensor StepRunner::train_step(Batch batch, double learning_rate, uint64_t global_step) {
  const c10::Device device = device_options_.device;
  if (!model_->spec().frozen) {
    Random random(derive_seed(config_.train.seed, "augment", global_step));
    std::vector<AugmentationParams> params(batch.size());
    for (AugmentationParams& image_params : params) image_params = sample_augmentation_params(config_.augment, random);
    batch.augmentation_params = copy_to_device_async(augmentation_params_to_tensor(params), device);
  }
  generator_.set_current_seed(derive_seed(config_.train.seed, "dropout", global_step) + process_group_->rank());
  GraphedStep::Tensors inputs = batch.flatten();
  inputs.push_back(create_learning_rate_tensor(learning_rate, device));
  return step_function_(inputs);
}

at::Tensor StepRunner::execute_train_step(const TrainingStage& stage, const Batch& batch,
                                          const at::Tensor& learning_rate) {
  const ForwardContext context{.compute_dtype = device_options_.dtype,
                               .generator = generator_,
                               .token_drop = stage.token_drop,
                               .is_deterministic = config_.train.deterministic,
                               .half_weight_cache = &optimizer_.half_weight_cache()};
  const int rank = process_group_->rank();
  const int world_size = process_group_->world_size();
  const bool has_sync_batch_norm = sync_batch_norm_rank_weight_.defined();
  // Each micro-batch is sharded over the ranks. With batch norm its size is independent of `world_size`, so that the
  // statistics equal those of a single process.
  const auto max_micro_batch_size =
      static_cast<int64_t>(get_micro_batch_size()) * (has_sync_batch_norm ? 1 : world_size);
  optimizer_.zero_grad();
  if (gradient_reducer_) gradient_reducer_->begin_step();
  std::vector<at::Tensor> padded_outputs;
  for (int64_t start_index = 0; start_index < batch.size(); start_index += max_micro_batch_size) {
    const int64_t micro_batch_size = std::min(max_micro_batch_size, batch.size() - start_index);
    const int64_t local_offset = micro_batch_size * rank / world_size;
    const int64_t local_batch_size = micro_batch_size * (rank + 1) / world_size - local_offset;
    // If `local_batch_size` is 0, run one dummy sample with zero loss weight, so that this rank joins every all-reduce.
    const Batch local_batch = batch.slice(start_index + local_offset, std::max<int64_t>(local_batch_size, 1));
    if (has_sync_batch_norm) sync_batch_norm_rank_weight_.fill_(local_batch_size > 0 ? 1 : 0);

    const auto [losses, reduced_outputs] = forward(local_batch, stage.image_size, context);
    const at::Tensor loss = losses.sum() / static_cast<double>(batch.size());
    if (gradient_reducer_ && start_index + micro_batch_size == batch.size())
      gradient_reducer_->prepare_for_last_backward();
    optimizer_.backward(local_batch_size > 0 ? loss : loss * 0);
    // The rows of other ranks are zero, so the final all-reduce acts as an all-gather.
    padded_outputs.push_back(
        at::constant_pad_nd(reduced_outputs.narrow(0, 0, local_batch_size),
                            {0, 0, local_offset, micro_batch_size - local_offset - local_batch_size}));
  }
  if (gradient_reducer_) gradient_reducer_->finish_step();
  optimizer_.step(learning_rate);
  const at::Tensor global_outputs = at::cat(padded_outputs);
  process_group_->all_reduce(global_outputs);
  return global_outputs;
}

size_t StepRunner::begin_validation() {
  step_function_ = nullptr;
  model_->eval();
  // Validation saves no activations, so a larger batch fits. It amortizes the kernel launch overhead.
  constexpr size_t gpu_batch_size_factor = 4;
  return get_micro_batch_size() * (device_options_.device.is_cpu() ? 1 : gpu_batch_size_factor);
}

at::Tensor StepRunner::validation_step(const Batch& batch) {
  const at::NoGradGuard no_grad;
  return forward(batch, model_->spec().image_size,
                 {.compute_dtype = device_options_.dtype, .half_weight_cache = &optimizer_.half_weight_cache()})
      .reduced_outputs;
}

StepRunner::ForwardResult StepRunner::forward(const Batch& batch, int64_t image_size,
                                              const ForwardContext& context) const {
  const ops::Int16GemmGuard int16_guard(device_options_.use_int16_gemm);
  const at::Tensor outputs = forward_batch(*model_, batch, image_size, context);
  const at::Tensor target_mask = transform_mask(batch, batch.target_mask, image_size);
  const at::Tensor losses = objective_.compute_losses(outputs, batch.targets, target_mask);
  return {losses, objective_.reduce_outputs(outputs.detach(), target_mask, losses.detach())};
}

size_t StepRunner::get_micro_batch_size() const {
  // With a frozen encoder only the small head runs, and one large micro-batch reads its weights only once.
  if (model_->spec().frozen) return compute_effective_batch_size(config_.train);
  return compute_micro_batch_size(*model_, device_options_.device, config_.train.batch_size);
}

}  // namespace cxrsev
