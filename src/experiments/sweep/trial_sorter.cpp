#include "cxrsev/experiments/sweep/trial_sorter.hpp"

#include <algorithm>
#include <cmath>

#include "cxrsev/engine/training/throughput.hpp"

namespace cxrsev {
namespace {

constexpr double training_to_forward_flops_ratio = 3;
// With a frozen encoder, an epoch runs only the head, which costs roughly this fraction of the model.
constexpr double head_flops_fraction = 0.01;

// Returns the options that determine a model's FLOPs, apart from the small cost of its head.
std::string format_model_key(const Config& config) {
  const ModelConfig& model = config.model;
  return fmt::format("{} {} {} {}", model.name, model.encoder, static_cast<int>(model.modalities),
                     config.data.image_size);
}

}  // namespace

TrialSorter::RemainingWork TrialSorter::estimate_remaining_work(const Config& config, const RunDirectory& run,
                                                                int end_epoch, bool do_models_differ) try {
  const int start_epoch = file_exists(run.history_file()) ? run.read_history().epoch_count() : 0;
  if (run.is_finished() || start_epoch >= end_epoch) return {};

  const CohortSize& cohort = cohort_sizes_.get_or_read(TrainingDataRequest(config));
  const ModelSpec spec = build_initial_model_card(config, cohort.metadata).spec;
  // Counting runs a forward pass, and a factor that all trials share does not affect their order.
  double gflops_per_image = 1;
  if (do_models_differ) {
    const std::string key = format_model_key(config);
    if (!gflops_by_model_key_.contains(key)) gflops_by_model_key_.emplace(key, count_model_flops(spec).gflops());
    gflops_per_image = gflops_by_model_key_.at(key);
  }
  if (spec.frozen) gflops_per_image *= head_flops_fraction;

  RemainingWork work;
  const size_t batch_size = config.train.batch_size;
  for (int epoch = start_epoch; epoch < end_epoch; ++epoch) {
    const TrainingStage stage = get_training_stage(config, epoch);
    const double token_fraction =
        std::pow(static_cast<double>(stage.image_size) / config.data.image_size, 2) * (1 - stage.token_drop);
    work.gflops +=
        gflops_per_image * (training_to_forward_flops_ratio * token_fraction * static_cast<double>(cohort.train_count) +
                            static_cast<double>(cohort.val_count));
    work.step_count += (cohort.train_count + batch_size - 1) / batch_size;
  }
  return work;
} catch (const std::exception&) {
  return {};  // the trial reports the error when it runs
}

void TrialSorter::sort_longest_first(std::vector<Trial>& trials, const SweepDirectory& directory,
                                     std::optional<int> pause_after_epochs) {
  const bool do_models_differ = std::ranges::any_of(trials, [&](const Trial& trial) {
    return format_model_key(trial.config) != format_model_key(trials.front().config);
  });
  std::map<int, RemainingWork> work_by_trial_number;
  for (const Trial& trial : trials) {
    work_by_trial_number[trial.number] =
        estimate_remaining_work(trial.config, directory.get_trial_directory(trial.number),
                                pause_after_epochs.value_or(trial.config.train.epochs), do_models_differ);
  }
  std::ranges::stable_sort(trials, std::greater(),
                           [&](const Trial& trial) { return work_by_trial_number.at(trial.number); });
}

}  // namespace cxrsev
