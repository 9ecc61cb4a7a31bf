#include "cxrsev/engine/training/lr_scheduler.hpp"

#include <cmath>
#include <map>
#include <numbers>
#include <numeric>

#include "cxrsev/core/random.hpp"
#include "cxrsev/models/registry.hpp"

namespace cxrsev {

namespace {

// Follows PyTorch's ReduceLROnPlateau with factor=0.5 and patience=5.
double compute_plateau_lr_factor(const std::vector<double>& losses) {
  constexpr int patience = 5;
  constexpr double relative_threshold = 1e-4;
  double factor = 1;
  double best_loss = HUGE_VAL;
  int bad_epoch_count = 0;
  for (const double loss : losses) {
    if (loss < best_loss * (1 - relative_threshold)) {
      best_loss = loss;
      bad_epoch_count = 0;
    } else if (++bad_epoch_count > patience) {
      factor /= 2;
      bad_epoch_count = 0;
    }
  }
  return factor;
}

}  // namespace

TrainingStage get_training_stage(const Config& config, int epoch) {
  constexpr int max_patch_size = 32;
  const TrainConfig& train = config.train;
  const int full_size = config.data.image_size;
  const int remaining_thirds = 3 * (train.epochs - 1 - epoch) / train.epochs;
  if (remaining_thirds == 0) return {.image_size = full_size};
  const double scale = std::lerp(1.0, train.start_scale, remaining_thirds / 2.0);
  const int scaled_size =
      max_patch_size * std::max(1, static_cast<int>(std::lround(scale * full_size / max_patch_size)));
  return {.image_size = scale == 1 ? full_size
                                   : std::min(std::max(scaled_size, get_model_traits(config.model.name).min_image_size),
                                              full_size),
          .token_drop = train.token_drop};
}

double compute_learning_rate(const TrainConfig& config, int epoch, size_t step, size_t steps_per_epoch,
                             const std::vector<double>& val_losses) {
  const double epochs_per_step = 1.0 / static_cast<double>(steps_per_epoch);
  const double fractional_epoch = epoch + static_cast<double>(step) * epochs_per_step;
  const double warmup_epochs = config.warmup_epochs;
  if (fractional_epoch < warmup_epochs)
    return config.lr * std::min(1.0, (fractional_epoch + epochs_per_step) / warmup_epochs);

  const auto compute_cosine_factor = [&](double elapsed_epochs) {
    return (1 + std::cos(std::numbers::pi * std::max(0.0, elapsed_epochs - warmup_epochs) /
                         (config.epochs - warmup_epochs))) /
           2;
  };
  switch (config.schedule) {
    case Schedule::cosine:
      return config.lr * compute_cosine_factor(fractional_epoch);
    case Schedule::cosine_per_epoch:
      return config.lr * compute_cosine_factor(epoch);
    case Schedule::step:
      return config.lr * std::pow(0.1, std::floor(3.0 * epoch / config.epochs));
    case Schedule::plateau:
      return config.lr * compute_plateau_lr_factor(val_losses);
    case Schedule::constant:
      break;
  }
  return config.lr;
}

RowIndices sample_epoch_indices(const TrainConfig& config, int epoch, const Strings& labels, const Strings& views) {
  Random random(derive_seed(config.seed, "order", epoch));
  RowIndices row_indices(labels.size());
  if (!config.balanced_sampling && !config.view_balanced) {
    std::iota(row_indices.begin(), row_indices.end(), 0);
    random.shuffle(row_indices);
    return row_indices;
  }
  const auto get_view = [&](size_t row) { return config.view_balanced ? std::string_view(views[row]) : ""; };
  std::map<std::string_view, std::map<std::string_view, RowIndices>> rows_by_label;
  for (size_t row = 0; row < labels.size(); ++row) rows_by_label[labels[row]][get_view(row)].push_back(row);
  for (size_t& row : row_indices) {
    const auto& rows_by_view =
        config.balanced_sampling
            ? std::next(rows_by_label.begin(), static_cast<ptrdiff_t>(random.uniform_index(rows_by_label.size())))
                  ->second
            : rows_by_label[labels[random.uniform_index(labels.size())]];
    // Rejection sampling draws the view from its distribution over all rows, restricted to the views of this label.
    auto view_entry = config.view_balanced ? rows_by_view.end() : rows_by_view.begin();
    while (view_entry == rows_by_view.end())
      view_entry = rows_by_view.find(get_view(random.uniform_index(labels.size())));
    row = view_entry->second[random.uniform_index(view_entry->second.size())];
  }
  return row_indices;
}

}  // namespace cxrsev
