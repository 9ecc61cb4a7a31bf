#include "cxrsev/engine/inference/predictor.hpp"

#include "cxrsev/core/error.hpp"
#include "cxrsev/core/interrupt.hpp"
#include "cxrsev/engine/data/augment.hpp"
#include "cxrsev/engine/tasks/objective.hpp"
#include "cxrsev/models/saliency.hpp"
#include "cxrsev/ops/cpu_precision.hpp"
#include "engine/data/data_loader.hpp"
#include "loaded_model.hpp"

namespace cxrsev {
namespace {

constexpr size_t max_inference_batch_size = 32;

bool requires_activation_capture(SaliencyMethod method) {
  return method == SaliencyMethod::grad_cam || method == SaliencyMethod::attention_rollout;
}

}  // namespace

struct Predictor::State {
  LoadedModel loaded_model;
  SaliencyMethod saliency_method;
  std::unique_ptr<Objective> objective = create_objective(loaded_model.card);
  std::unique_ptr<FrozenFeatureExtractor> feature_extractor;

  std::vector<at::Tensor> reduced_outputs;  // one per micro-batch
  std::vector<at::Tensor> output_maps;  // one per image: low-resolution saliency (classes or 1, H, W), or a uint8 mask
  int64_t padded_image_size = 0;

  void predict_micro_batch(const Batch& batch);
};

void Predictor::State::predict_micro_batch(const Batch& batch) {
  const ModelCard& card = loaded_model.card;
  ActivationCapture capture{.capture_attention = saliency_method == SaliencyMethod::attention_rollout,
                            .padded_image_size = card.spec.image_size};
  const at::Tensor outputs =
      forward_batch(*loaded_model.model, batch, card.spec.image_size,
                    {.compute_dtype = loaded_model.device_options.dtype,
                     .capture = requires_activation_capture(saliency_method) ? &capture : nullptr});
  if (get_task(card).predicts_masks()) {
    const at::Tensor masks = objective->compute_pixel_maps(outputs).mul_(255).round_().to(at::kByte).cpu().contiguous();
    std::ranges::copy(masks.unbind(), std::back_inserter(output_maps));
    return;
  }
  const at::Tensor batch_reduced_outputs = objective->reduce_outputs(outputs, {}, {});
  reduced_outputs.push_back(batch_reduced_outputs.detach());
  if (saliency_method == SaliencyMethod::none) return;
  at::Tensor maps;
  if (saliency_method == SaliencyMethod::grad_cam)
    maps = compute_grad_cam(batch_reduced_outputs.narrow(1, 0, std::ssize(card.classes)), capture);
  if (saliency_method == SaliencyMethod::attention_rollout) maps = compute_attention_rollout(capture);
  if (saliency_method == SaliencyMethod::opacity) maps = objective->compute_pixel_maps(outputs);
  std::ranges::copy(maps.cpu().unbind(), std::back_inserter(output_maps));
  padded_image_size = capture.padded_image_size;
}

Predictor::Predictor(const RunDirectory& run, const std::string& device, SaliencyMethod method,
                     const fs::path& cache_directory)
    : state_(std::make_unique<State>(
          State{{run, device, /*full_precision=*/requires_activation_capture(method)}, method})) {
  const LoadedModel& loaded_model = state_->loaded_model;
  if (loaded_model.card.spec.frozen && method == SaliencyMethod::none)
    state_->feature_extractor =
        std::make_unique<FrozenFeatureExtractor>(*loaded_model.model, loaded_model.device_options, cache_directory);
}

Predictor::Predictor(Predictor&&) noexcept = default;
Predictor& Predictor::operator=(Predictor&&) noexcept = default;
Predictor::~Predictor() = default;

const ModelCard& Predictor::model_card() const { return state_->loaded_model.card; }
int Predictor::resized_size() const { return model_card().resized_size; }

void Predictor::predict_batch(const ModelInputs& inputs) try {
  if (inputs.images.empty()) return;
  const c10::Device device = state_->loaded_model.device_options.device;
  const DataLoader loader(inputs, model_card(), device, state_->feature_extractor.get());
  const size_t micro_batch_size =
      compute_micro_batch_size(*state_->loaded_model.model, device, max_inference_batch_size);
  const ops::Int16GemmGuard int16_guard(state_->loaded_model.device_options.use_int16_gemm);
  const at::AutoGradMode grad_mode(state_->saliency_method == SaliencyMethod::grad_cam);
  for (size_t start_index = 0; start_index < inputs.images.size(); start_index += micro_batch_size) {
    throw_if_stop_requested();
    state_->predict_micro_batch(loader.load_range(start_index, micro_batch_size));
  }
} catch (const c10::Error& error) {
  rethrow_torch_error(error);
}

Pixels Predictor::get_lung_probability_map(size_t image_index) const {
  const at::Tensor& map = state_->output_maps[image_index];
  return {map.const_data_ptr<uint8_t>(), map.const_data_ptr<uint8_t>() + map.numel()};
}

Table Predictor::build_predictions_table(const Table& rows) const {
  const at::Tensor outputs = at::cat(state_->reduced_outputs).cpu();
  if (!outputs.isfinite().all().item<bool>())
    throw Failure("inference failed: the model's outputs contain NaN or infinite values");
  return state_->objective->build_predictions_table(rows, outputs);
}

std::vector<float> Predictor::compute_saliency_map(size_t image_index, size_t class_index, int output_size) const {
  const bool is_class_specific = state_->saliency_method == SaliencyMethod::grad_cam;
  const int64_t image_size = model_card().spec.image_size;
  const at::Tensor coarse_map =
      state_->output_maps[image_index][is_class_specific ? static_cast<int64_t>(class_index) : 0];
  const at::Tensor crop_map =
      resize_saliency_map(coarse_map, state_->padded_image_size).narrow(0, 0, image_size).narrow(1, 0, image_size);
  const at::Tensor uncropped_map = at::zeros({resized_size(), resized_size()});
  get_center_crop_view(uncropped_map, image_size)
      .copy_(requires_activation_capture(state_->saliency_method) ? normalize_saliency_map(crop_map, is_class_specific)
                                                                  : crop_map);
  const at::Tensor output_map = resize_saliency_map(uncropped_map, output_size);
  return {output_map.const_data_ptr<float>(), output_map.const_data_ptr<float>() + output_map.numel()};
}

}  // namespace cxrsev
