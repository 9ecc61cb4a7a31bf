#include "cxrsev/engine/training/throughput.hpp"

#include <ATen/ATen.h>

#include "cxrsev/core/interrupt.hpp"
#include "cxrsev/core/progress.hpp"
#include "cxrsev/models/weights/pretrained.hpp"
#include "cxrsev/ops/cpu_precision.hpp"
#include "step_runner.hpp"

namespace cxrsev {
namespace {

// Returns the mean duration of up to 8 calls, after up to 4 warm-up calls. On the CPU, each phase ends early after 2
// seconds. On a GPU, the warm-up must include kernel compilation and graph capture.
double measure_seconds_per_call(const std::function<at::Tensor()>& call) {
  const auto time_calls = [&](int max_call_count) {
    const Stopwatch stopwatch;
    at::Tensor result;
    int call_count = 0;
    for (; call_count < max_call_count && (call_count == 0 || !result.is_cpu() || stopwatch.get_elapsed_seconds() < 2);
         ++call_count) {
      throw_if_stop_requested();
      result = call();
    }
    result.cpu();  // synchronizes the device
    return stopwatch.get_elapsed_seconds() / call_count;
  };
  time_calls(4);
  return time_calls(8);
}

}  // namespace

Throughput measure_throughput(const Config& config, const ModelCard& card, const std::string& device) try {
  const DeviceOptions device_options = init_device(device, config.train.precision);
  const DedicatedStreamGuard stream(device_options.device);
  const auto objective = create_objective(card, config.train);
  StepRunner step_runner(config, create_random_init_model(card.spec, 0), *objective, device_options);

  const auto batch_size = static_cast<int64_t>(compute_effective_batch_size(config.train));
  const int64_t resized_size = config.data.get_resized_size();
  Batch host_batch = create_random_batch(step_runner.model(), batch_size, resized_size, card.spec.frozen);
  host_batch.targets = objective->create_dummy_targets(batch_size);
  if (get_task(card).target_mask_source != TargetMaskSource::none)
    host_batch.target_mask = at::randint(256, {batch_size, resized_size, resized_size}, at::kByte);
  const Batch batch = copy_batch_to_device_async(host_batch, device_options.device);

  Throughput throughput{.parameter_count = step_runner.model().count_parameters()};
  for (int epoch = 0; epoch < config.train.epochs; ++epoch) {
    const TrainingStage stage = get_training_stage(config, epoch);
    if (throughput.training_seconds_per_image.contains(stage)) continue;
    step_runner.begin_training(stage);
    throughput.training_seconds_per_image[stage] =
        measure_seconds_per_call([&] { return step_runner.train_step(batch, 1e-6, 0); }) /
        static_cast<double>(batch_size);
  }
  const Batch validation_batch = batch.slice(0, static_cast<int64_t>(step_runner.begin_validation()));
  throughput.validation_seconds_per_image =
      measure_seconds_per_call([&] { return step_runner.validation_step(validation_batch); }) /
      static_cast<double>(validation_batch.size());
  return throughput;
} catch (const c10::Error& error) {
  rethrow_torch_error(error);
}

FlopCounts count_model_flops(const ModelSpec& spec) try {
  const auto model = build_model(spec);
  // The count does not depend on the weights, and zeroing them is faster than random initialization.
  for (const auto& [name, tensor] : model->state_dict()) tensor.detach().zero_();
  return model->count_flops();
} catch (const c10::Error& error) {
  rethrow_torch_error(error);
}

ModelProfile profile_model(const ModelSpec& spec, const std::string& device, Precision precision) try {
  constexpr int warm_up_iteration_count = 3;
  constexpr int timed_iteration_count = 20;
  const DeviceOptions device_options = init_device(device, precision);
  const auto model = create_random_init_model(spec, 0);
  ModelProfile profile{.parameter_count = model->count_parameters(),
                       .flops = model->count_flops(),
                       .device_description = device_options.to_string()};

  const at::NoGradGuard no_grad;
  const ops::Int16GemmGuard int16_guard(device_options.use_int16_gemm);
  model->to(device_options.device);
  model->eval();
  ForwardContext context{.compute_dtype = device_options.dtype};
  const at::Tensor image = transform_batch(
      copy_batch_to_device_async(create_random_batch(*model, 1, spec.image_size, false), device_options.device), spec,
      spec.image_size, context);
  Stopwatch stopwatch;
  for (int iteration = -warm_up_iteration_count; iteration < timed_iteration_count; ++iteration) {
    throw_if_stop_requested();
    if (iteration == 0) stopwatch = {};
    model->forward(image, context).cpu();
  }
  profile.latency_ms = 1000 * stopwatch.get_elapsed_seconds() / timed_iteration_count;
  return profile;
} catch (const c10::Error& error) {
  rethrow_torch_error(error);
}

}  // namespace cxrsev
