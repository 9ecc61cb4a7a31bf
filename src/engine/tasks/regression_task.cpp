// Defines the regression task: the L1 loss, or the evidential loss, of the standardized data.targets columns.
#include <ATen/ATen.h>

#include <algorithm>
#include <numbers>

#include "cxrsev/core/error.hpp"
#include "cxrsev/engine/tasks/objective.hpp"
#include "cxrsev/formats/tables/manifest.hpp"
#include "cxrsev/formats/tables/regression_predictions.hpp"
#include "cxrsev/stats/distribution.hpp"
#include "cxrsev/stats/regression.hpp"
#include "task_registry.hpp"

namespace cxrsev {
namespace {

constexpr int evidential_param_count = 4;

struct NormalInverseGammaParams {
  at::Tensor gamma, nu, alpha_minus_one, beta;
};

NormalInverseGammaParams compute_evidential_params(const at::Tensor& outputs) {
  constexpr double epsilon = 1e-6;  // keeps the parameters positive if softplus underflows to 0
  const auto positive_params = (at::softplus(outputs.slice(-1, 1)) + epsilon).unbind(-1);
  return {outputs.select(-1, 0), positive_params[0], positive_params[1], positive_params[2]};
}

std::vector<double> tensor_to_double_vector(const at::Tensor& column) {
  const at::Tensor values = column.to(at::kDouble).contiguous();
  return {values.const_data_ptr<double>(), values.const_data_ptr<double>() + values.numel()};
}

class RegressionObjective : public Objective {
 public:
  RegressionObjective(std::vector<RegressionTarget> targets, bool use_evidential_loss, double evidence_penalty)
      : targets_(std::move(targets)), is_evidential_(use_evidential_loss), evidence_penalty_(evidence_penalty) {}

  at::Tensor build_targets(const Table& rows) const override {
    std::vector<at::Tensor> target_columns;
    for (const RegressionTarget& target : targets_)
      target_columns.push_back((at::tensor(read_required_numbers(rows, target.name)) - target.mean) /
                               target.standard_deviation);
    return at::stack(target_columns, 1).to(at::kFloat);
  }

  at::Tensor create_dummy_targets(int64_t image_count) const override {
    return at::randn({image_count, std::ssize(targets_)});
  }

  at::Tensor compute_losses(const at::Tensor& outputs, const at::Tensor& targets,
                            const at::Tensor& /*target_mask*/) const override {
    if (!is_evidential_) return (outputs - targets).abs().mean(1);
    return compute_evidential_losses(outputs.unflatten(1, {-1, evidential_param_count}), targets, evidence_penalty_)
        .mean(1);
  }

  std::vector<Metric> compute_metrics(const at::Tensor& outputs, const at::Tensor& targets) const override {
    const std::vector<float> unit_weights(outputs.size(0), 1);
    std::vector<std::vector<Metric>> metrics_by_target;
    for (int64_t i = 0; i < std::ssize(targets_); ++i) {
      const at::Tensor target_values =
          targets.select(1, i).to(at::kDouble) * targets_[i].standard_deviation + targets_[i].mean;
      metrics_by_target.push_back(compute_regression_metrics(tensor_to_double_vector(target_values),
                                                             compute_estimates(outputs, i).values, unit_weights));
    }
    std::vector<Metric> metrics = average_metrics_over_targets(metrics_by_target);
    for (size_t i = 0; i < targets_.size(); ++i)
      metrics.push_back({"mae_" + targets_[i].name, metrics_by_target[i].front().value});
    return metrics;
  }

  Table build_predictions_table(const Table& rows, const at::Tensor& outputs) const override {
    std::vector<RegressionEstimates> estimates;
    for (int64_t i = 0; i < std::ssize(targets_); ++i) estimates.push_back(compute_estimates(outputs, i));
    return build_regression_predictions_table(rows, estimates);
  }

 private:
  RegressionEstimates compute_estimates(const at::Tensor& outputs, int64_t target_index) const {
    const RegressionTarget& target = targets_[target_index];
    const at::Tensor target_outputs =
        outputs.to(at::kDouble).unflatten(1, {std::ssize(targets_), -1}).select(1, target_index);
    RegressionEstimates estimates{
        target.name, tensor_to_double_vector((target_outputs.select(1, 0) * target.standard_deviation + target.mean)
                                                 .clamp(target.min_value, target.max_value))};
    if (!is_evidential_) return estimates;
    const NormalInverseGammaParams evidence = compute_evidential_params(target_outputs);
    const at::Tensor aleatoric_variance =
        evidence.beta / evidence.alpha_minus_one * (target.standard_deviation * target.standard_deviation);
    estimates.aleatoric = tensor_to_double_vector(aleatoric_variance);
    estimates.epistemic = tensor_to_double_vector(aleatoric_variance / evidence.nu);
    return estimates;
  }

  std::vector<RegressionTarget> targets_;
  bool is_evidential_;
  double evidence_penalty_;
};

bool has_lung_side_suffix(const std::string& name, const std::string& separator = "") {
  return name.ends_with(separator + "right") || name.ends_with(separator + "left");
}

// Returns true if a horizontal flip is known to leave the targets unchanged. A single target is invariant unless its
// name ends in "left" or "right". If there are several, any of them may be the score of a lung zone (as in the Brixia
// data set), so each must be a known whole-image score: "extent" or "opacity".
bool are_flip_invariant(const Strings& target_names) {
  return std::ranges::all_of(target_names, [&](const std::string& name) {
    const std::string key = normalize_column_name(name);
    return target_names.size() > 1 ? contains({"extent", "opacity"}, key) : !has_lung_side_suffix(key);
  });
}

void resolve_regression_config(Config& config) {
  if (!are_flip_invariant(config.data.targets)) config.augment.flip = false;
}

// `augment --flip` swaps the columns TARGET_right and TARGET_left and copies all other targets. Throws an InputError if
// `manifest` has flipped images and a copied target is not flip-invariant.
void check_flipped_targets(const Table& manifest, Strings target_names) {
  if (!manifest.has_column(columns::made_from)) return;
  std::erase_if(target_names, [](const std::string& name) { return has_lung_side_suffix(name, "_"); });
  const auto is_flipped = [](const std::string& id) { return id.starts_with("flip-"); };
  if (are_flip_invariant(target_names) || std::ranges::none_of(manifest.get_column(columns::id), is_flipped)) return;
  throw InputError(
      "{} has flipped images, but the targets {} are not known to be invariant to a horizontal flip; run augment "
      "without --flip",
      manifest.file(), join(target_names));
}

RegressionTarget compute_target_statistics(const Table& rows, const std::string& name) {
  const std::vector<double> values = read_required_numbers(select_split(rows, "train").table, name);
  const auto [min_value, max_value] = std::ranges::minmax(values);
  if (min_value == max_value)
    throw InputError("{}: cannot standardize the target '{}': its value is {} for every training image", rows.file(),
                     name, min_value);
  return {name, mean(values), compute_standard_deviation(values), min_value, max_value};
}

Table prepare_regression_targets(const DataConfig& config, const Table& manifest, TrainingData& data) {
  for (const std::string& name : config.targets) {
    if (manifest.has_column(name)) continue;
    throw InputError(
        R"(data.targets must list column names, such as ["extent", "opacity"], but {} has no column '{}'{})",
        manifest.file(), name, format_suggestion(name, manifest.column_names()));
  }
  check_flipped_targets(manifest, config.targets);
  Table rows = select_rows_with_targets(select_train_and_val_rows(manifest), config.targets);
  rows.remove_column(columns::label);
  for (const std::string& name : config.targets) rows.set_column(name, rows.parse_numeric_column(name));
  for (const std::string& name : config.targets) data.targets.push_back(compute_target_statistics(rows, name));
  data.hashed_columns = config.targets;
  data.hashed_columns.emplace_back(columns::hash);
  return rows;
}

int count_regression_outputs(const ModelCard& card) {
  return static_cast<int>(card.targets.size()) * (card.evidential ? evidential_param_count : 1);
}

std::unique_ptr<Objective> create_regression_objective(const ModelCard& card, const TrainConfig& config) {
  return std::make_unique<RegressionObjective>(card.targets, card.evidential, config.evidence_penalty);
}

}  // namespace

at::Tensor compute_evidential_losses(const at::Tensor& outputs, const at::Tensor& targets, double evidence_penalty) {
  const auto [gamma, nu, alpha_minus_one, beta] = compute_evidential_params(outputs);
  const at::Tensor alpha = alpha_minus_one + 1;
  const at::Tensor error = targets - gamma;
  // The likelihood is Student's t with 2 * alpha degrees of freedom; `omega` is 2 * alpha times the distribution's
  // squared scale.
  const at::Tensor omega = 2 * beta * (1 + nu) / nu;
  const at::Tensor nll = (std::numbers::pi * omega).log() / 2 + (alpha + 0.5) * (error.square() / omega).log1p() +
                         alpha.lgamma() - (alpha + 0.5).lgamma();
  return nll + evidence_penalty * error.abs() * (2 * nu + alpha);
}

TaskDefinition create_regression_task() {
  return {.name = "regression",
          .prediction_type = prediction_types::regression,
          .matches_config = [](const Config& config) { return !config.data.targets.empty(); },
          .resolve_config = resolve_regression_config,
          .selection_metrics = {"mae", "rmse", "pearson", "loss"},
          .prepare_targets = prepare_regression_targets,
          .count_outputs = count_regression_outputs,
          .create_objective = create_regression_objective};
}

}  // namespace cxrsev
