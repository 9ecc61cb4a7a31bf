// Defines the segmentation task: binary cross-entropy plus the soft Dice loss of per-pixel logits against lung masks.
#include <ATen/ATen.h>

#include "cxrsev/core/error.hpp"
#include "cxrsev/engine/tasks/objective.hpp"
#include "cxrsev/formats/tables/regression_predictions.hpp"
#include "cxrsev/models/registry.hpp"
#include "task_registry.hpp"

namespace cxrsev {
namespace {

// Returns the soft Dice coefficient of each image. Both tensors are (B, pixel_count). Two empty masks have a
// coefficient of 1.
at::Tensor compute_soft_dice(const at::Tensor& predictions, const at::Tensor& targets) {
  constexpr double smoothing = 1e-3;
  return (2 * (predictions * targets).sum(1) + smoothing) / (predictions.sum(1) + targets.sum(1) + smoothing);
}

// The reduced outputs of an image are its loss and its Dice coefficient.
class SegmentationObjective : public Objective {
 public:
  at::Tensor build_targets(const Table& rows) const override { return at::zeros({static_cast<int64_t>(rows.size())}); }

  at::Tensor compute_losses(const at::Tensor& outputs, const at::Tensor& /*targets*/,
                            const at::Tensor& target_mask) const override {
    const at::Tensor logits = outputs.flatten(1);
    const at::Tensor pixel_targets = target_mask.flatten(1);
    const at::Tensor cross_entropy =
        at::binary_cross_entropy_with_logits(logits, pixel_targets, {}, {}, at::Reduction::None).mean(1);
    return cross_entropy + 1 - compute_soft_dice(logits.sigmoid(), pixel_targets);
  }

  at::Tensor reduce_outputs(const at::Tensor& outputs, const at::Tensor& target_mask,
                            const at::Tensor& losses) const override {
    return at::stack(
        {losses, compute_soft_dice((outputs.flatten(1) > 0).to(at::kFloat), target_mask.flatten(1).round())}, 1);
  }

  int64_t get_reduced_output_size(const ModelSpec& /*spec*/) const override { return 2; }

  at::Tensor compute_epoch_losses(const at::Tensor& outputs, const at::Tensor& /*targets*/) const override {
    return outputs.select(1, 0);
  }

  std::vector<Metric> compute_metrics(const at::Tensor& outputs, const at::Tensor& /*targets*/) const override {
    return {{"dice", outputs.select(1, 1).mean().item<double>()}};
  }

  Table build_predictions_table(const Table& rows, const at::Tensor& outputs) const override {
    std::vector<double> dice_coefficients;
    for (const at::Tensor& image_outputs : outputs.unbind())
      dice_coefficients.push_back(image_outputs[1].item<double>());
    return build_dice_table(rows, dice_coefficients);
  }

  at::Tensor compute_pixel_maps(const at::Tensor& outputs) const override { return outputs.sigmoid(); }
};

void check_segmentation_config(Config& config) {
  const DataConfig& data = config.data;
  if (data.targets.empty() && !data.lung_masked && data.resize_factor == 1) return;
  throw InputError(
      "{} segments the lungs in uncropped images, so it requires an empty data.targets, data.lung_masked=false and "
      "data.resize_factor=1",
      config.model.name);
}

Table prepare_segmentation_targets(const DataConfig& /*config*/, const Table& manifest, TrainingData& data) {
  Table rows = select_train_and_val_rows(manifest);
  rows.remove_column(columns::label);
  data.hashed_columns = {columns::hash};
  return rows;
}

std::unique_ptr<Objective> create_segmentation_objective(const ModelCard& /*card*/, const TrainConfig& /*config*/) {
  return std::make_unique<SegmentationObjective>();
}

}  // namespace

TaskDefinition create_segmentation_task() {
  return {.name = "segmentation",
          .prediction_type = prediction_types::masks,
          .matches_config = [](const Config& config) { return get_model_traits(config.model.name).is_segmentation; },
          .resolve_config = check_segmentation_config,
          .selection_metrics = {"dice", "loss"},
          .target_mask_source = TargetMaskSource::lung_masks,
          .prepare_targets = prepare_segmentation_targets,
          .count_outputs = [](const ModelCard& /*card*/) { return 0; },
          .create_objective = create_segmentation_objective};
}

}  // namespace cxrsev
