// Defines the extent task. A dense head predicts an opacity map, the probability that an opacity is present, and a
// logistic distribution of its log area. The probability of a severity tier (a class) is that distribution's mass
// between the tier's area thresholds. The first class means no opacity, and the target masks are the manifest's boxes.
#include <ATen/ATen.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "cxrsev/core/error.hpp"
#include "cxrsev/engine/tasks/objective.hpp"
#include "cxrsev/formats/tables/boxes.hpp"
#include "cxrsev/models/registry.hpp"
#include "task_registry.hpp"

namespace cxrsev {
namespace {

enum ExtentHeadChannel : uint8_t { map_channel, presence_channel, area_channel, logistic_scale_channel };

constexpr double extent_map_loss_weight = 5;
constexpr double extent_area_loss_weight = 0.5;

// The offset of -3 makes an untrained head predict roughly the typical fraction of pixels inside boxes.
at::Tensor compute_opacity_logits(const at::Tensor& outputs) { return outputs.select(3, map_channel) - 3; }

at::Tensor compute_bce_with_logits(const at::Tensor& logits, const at::Tensor& targets) {
  return at::binary_cross_entropy_with_logits(logits, targets, {}, {}, at::Reduction::None);
}

// Decodes the outputs of the dense head. `presence_logits` is the maximum of `map_logits`, and `log_area_fraction` is
// the log of its mean sigmoid, each plus a predicted offset, so the map loss also trains them.
struct ExtentHeadOutput {
  explicit ExtentHeadOutput(const at::Tensor& outputs) : map_logits(compute_opacity_logits(outputs)) {
    constexpr double min_logistic_scale = 0.1;
    const at::Tensor channel_means = outputs.mean({1, 2});
    presence_logits = map_logits.amax({1, 2}) + channel_means.select(1, presence_channel);
    const auto cell_count = static_cast<double>(map_logits.size(1) * map_logits.size(2));
    log_area_fraction =
        at::log_sigmoid(map_logits).logsumexp({1, 2}) - std::log(cell_count) + channel_means.select(1, area_channel);
    logistic_scale = min_logistic_scale + at::softplus(channel_means.select(1, logistic_scale_channel)) / 2;
  }

  at::Tensor compute_losses(const at::Tensor& target_mask) const {
    const at::Tensor area_fraction = target_mask.mean({1, 2, 3});
    const at::Tensor has_opacity = (area_fraction > 0).to(at::kFloat);
    const at::Tensor standardized_error = (area_fraction.clamp_min(1e-4).log() - log_area_fraction) / logistic_scale;
    const at::Tensor area_loss =
        logistic_scale.log() - at::log_sigmoid(standardized_error) - at::log_sigmoid(-standardized_error);
    const at::Tensor cell_coverage =
        at::adaptive_avg_pool2d(target_mask, {map_logits.size(1), map_logits.size(2)}).squeeze(1);
    return compute_bce_with_logits(presence_logits, has_opacity) + extent_area_loss_weight * has_opacity * area_loss +
           extent_map_loss_weight * compute_bce_with_logits(map_logits, cell_coverage).mean({1, 2});
  }

  at::Tensor map_logits;         // (B, H, W)
  at::Tensor presence_logits;    // (B)
  at::Tensor log_area_fraction;  // (B), relative to the model's input
  at::Tensor logistic_scale;
};

// The reduced outputs of an image are its class log-probabilities, its log area, and its loss.
class ExtentObjective : public Objective {
 public:
  explicit ExtentObjective(const ModelCard& card)
      : classification_objective_(create_classification_task().create_objective(card, {})),
        class_count_(std::ssize(card.classes)),
        log_crop_area_(2 * std::log(area_reference_image_size * card.spec.image_size / card.resized_size)) {
    constexpr double log_area_limit = 1000;
    log_area_bounds_.push_back(-log_area_limit);
    for (const double threshold : card.area_thresholds) log_area_bounds_.push_back(std::log(threshold));
    log_area_bounds_.push_back(log_area_limit);
  }

  at::Tensor build_targets(const Table& rows) const override { return classification_objective_->build_targets(rows); }

  at::Tensor compute_losses(const at::Tensor& outputs, const at::Tensor& /*targets*/,
                            const at::Tensor& target_mask) const override {
    return ExtentHeadOutput(outputs).compute_losses(target_mask);
  }

  at::Tensor reduce_outputs(const at::Tensor& outputs, const at::Tensor& /*target_mask*/,
                            const at::Tensor& losses) const override {
    const ExtentHeadOutput head_output(outputs);
    const at::Tensor log_area = head_output.log_area_fraction + log_crop_area_;
    std::vector<at::Tensor> output_columns{at::log_sigmoid(-head_output.presence_logits)};
    for (size_t tier = 0; tier + 1 < log_area_bounds_.size(); ++tier) {
      const at::Tensor lower_bound_logit = (log_area - log_area_bounds_[tier]) / head_output.logistic_scale;
      const at::Tensor upper_bound_logit = (log_area_bounds_[tier + 1] - log_area) / head_output.logistic_scale;
      // The last three terms are log(sigmoid(lower_bound_logit) - sigmoid(-upper_bound_logit)) without cancellation.
      output_columns.push_back(
          at::log_sigmoid(head_output.presence_logits) + at::log_sigmoid(lower_bound_logit) +
          at::log_sigmoid(upper_bound_logit) +
          (-((log_area_bounds_[tier] - log_area_bounds_[tier + 1]) / head_output.logistic_scale).expm1()).log());
    }
    output_columns.insert(output_columns.end(), {log_area, losses.defined() ? losses : at::zeros_like(log_area)});
    return at::stack(output_columns, 1);
  }

  int64_t get_reduced_output_size(const ModelSpec& /*spec*/) const override { return class_count_ + 2; }

  at::Tensor compute_epoch_losses(const at::Tensor& outputs, const at::Tensor& /*targets*/) const override {
    return outputs.select(1, class_count_ + 1);
  }

  std::vector<Metric> compute_metrics(const at::Tensor& outputs, const at::Tensor& targets) const override {
    return classification_objective_->compute_metrics(outputs.narrow(1, 0, class_count_), targets);
  }

  Table build_predictions_table(const Table& rows, const at::Tensor& outputs) const override {
    const at::Tensor class_log_probabilities = outputs.narrow(1, 0, class_count_);
    Table table = classification_objective_->build_predictions_table(rows, class_log_probabilities);
    const at::Tensor areas = outputs.select(1, class_count_)
                                 .to(at::kDouble)
                                 .exp()
                                 .clamp_max(area_reference_image_size * area_reference_image_size)
                                 .round() *
                             (class_log_probabilities.argmax(1) > 0);
    if (rows.has_column(columns::area)) table.set_column(columns::area, rows.get_column(columns::area));
    table.set_column("area_pred",
                     OptionalNumbers(areas.const_data_ptr<double>(), areas.const_data_ptr<double>() + areas.numel()));
    return table;
  }

  // Returns the fraction of each feature map cell that boxes are expected to cover.
  at::Tensor compute_pixel_maps(const at::Tensor& outputs) const override {
    return compute_opacity_logits(outputs).sigmoid().unsqueeze(1);
  }

 private:
  std::unique_ptr<Objective> classification_objective_;
  int64_t class_count_;
  double log_crop_area_;  // log of the center crop's area, in the units of the `area` column
  std::vector<double> log_area_bounds_;
};

void check_extent_config(Config& config) {
  const auto& [data, augment, model, train, sweep] = config;
  const ModelTraits& traits = get_model_traits(model.name);
  if (!data.targets.empty() || traits.is_segmentation || traits.is_multimodal) {
    throw InputError(
        "model.objective=extent requires a backbone and classes; it is incompatible with data.targets, unet and "
        "tmf_rse");
  }
  if (model.frozen == true || data.lung_masked || train.token_drop > 0) {
    throw InputError("model.objective=extent is incompatible with model.frozen, data.lung_masked and train.token_drop");
  }
}

// Returns the midpoints between the area ranges of consecutive classes, from the second class on.
std::vector<double> compute_area_thresholds(const Table& rows, const Strings& classes) {
  const Strings& labels = rows.get_column(columns::label);
  const OptionalNumbers areas = rows.parse_numeric_column(columns::area);
  const auto boxes = read_boxes(rows);
  std::map<std::string, std::set<double>> areas_by_class;
  ValidationErrors errors;
  for (size_t row = 0; row < rows.size(); ++row) {
    const bool has_opacity = labels[row] != classes.front();
    const double area = areas[row].value_or(0);
    areas_by_class[labels[row]].insert(area);
    if (has_opacity == (area > 0) && has_opacity != boxes[row].empty()) continue;
    errors.add("{}: an image with label '{}' must have {}, because the first class, '{}', means no opacity",
               rows.format_location(row), labels[row], has_opacity ? "boxes and an area" : "no boxes or area",
               classes.front());
  }
  errors.throw_if_any();
  std::vector<double> thresholds;
  for (size_t i = 2; i < classes.size(); ++i) {
    const std::set<double>& lower_areas = areas_by_class[classes[i - 1]];
    const std::set<double>& upper_areas = areas_by_class[classes[i]];
    if (lower_areas.empty() || upper_areas.empty() || *lower_areas.rbegin() >= *upper_areas.begin()) {
      throw InputError(
          "{0}: classes '{1}' and '{2}' must be non-empty, and every area of '{1}' must be less than every area of "
          "'{2}'; got maximum {3} and minimum {4}",
          rows.file(), classes[i - 1], classes[i],
          lower_areas.empty() ? "none" : fmt::format("{}", *lower_areas.rbegin()),
          upper_areas.empty() ? "none" : fmt::format("{}", *upper_areas.begin()));
    }
    thresholds.push_back((*lower_areas.rbegin() + *upper_areas.begin()) / 2);
  }
  return thresholds;
}

Table prepare_extent_targets(const DataConfig& config, const Table& manifest, TrainingData& data) {
  Table rows = create_classification_task().prepare_targets(config, manifest, data);
  if (!rows.has_column(columns::boxes) || !rows.has_column(columns::area)) {
    throw InputError(
        "model.objective=extent requires the columns 'boxes' and 'area' in {}; run annotate-extent to add them",
        rows.file());
  }
  data.area_thresholds = compute_area_thresholds(rows, get_class_names(data.classes));
  data.hashed_columns.emplace_back(columns::area);
  return rows;
}

void check_extent_model_card(const ModelCard& card, const fs::path& file) {
  if (card.area_thresholds.size() + 2 == card.classes.size() && std::ranges::is_sorted(card.area_thresholds)) return;
  throw InputError("{} is corrupt: area_thresholds is {}, expected {} sorted values for {} classes", file.string(),
                   card.area_thresholds, std::ssize(card.classes) - 2, card.classes.size());
}

std::unique_ptr<Objective> create_extent_objective(const ModelCard& card, const TrainConfig& /*config*/) {
  return std::make_unique<ExtentObjective>(card);
}

}  // namespace

TaskDefinition create_extent_task() {
  return {.name = "extent",
          .prediction_type = prediction_types::classes,
          .objective = "extent",
          .resolve_config = check_extent_config,
          .selection_metrics = create_classification_task().selection_metrics,
          .target_mask_source = TargetMaskSource::boxes,
          .prepare_targets = prepare_extent_targets,
          .count_outputs = [](const ModelCard& /*card*/) { return ModelSpec::dense_output_count; },
          .check_model_card = check_extent_model_card,
          .create_objective = create_extent_objective};
}

}  // namespace cxrsev
