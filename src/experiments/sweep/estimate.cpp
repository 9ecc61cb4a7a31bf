#include "cxrsev/experiments/sweep/estimate.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "cxrsev/core/log.hpp"
#include "cxrsev/core/parallel.hpp"
#include "cxrsev/engine/training/throughput.hpp"
#include "cxrsev/experiments/sweep/cohort_size_cache.hpp"
#include "cxrsev/experiments/sweep/trial_executor.hpp"
#include "cxrsev/models/registry.hpp"
#include "cxrsev/pipeline/inputs/training_data.hpp"
#include "cxrsev/stats/distribution.hpp"

namespace cxrsev {
namespace {

double sum_top_k(std::vector<double> values, size_t count) {
  std::ranges::sort(values, std::greater());
  values.resize(std::min(count, values.size()));
  return std::reduce(values.begin(), values.end());
}

// Returns a cache key of the config options that affect the duration of a training step.
std::string format_throughput_key(const Config& config) {
  const auto& [data, augment, model, train, sweep] = config;
  return fmt::to_string(
      fmt::join(std::tuple(model.name, model.encoder, static_cast<int>(model.modalities), model.objective,
                           create_model_spec(config, 0).frozen, model.head.layers, model.head.width, data.image_size,
                           train.epochs, train.batch_size, train.accumulation, static_cast<int>(train.optimizer),
                           static_cast<int>(train.precision), train.token_drop, train.start_scale),
                " "));
}

struct TrialCost {
  std::vector<double> epoch_seconds;
  double weight_bytes = 0;
  double checkpoint_bytes = 0;
};

class TrialCostEstimator {
 public:
  TrialCostEstimator(int jobs_per_device, std::string device)
      : jobs_per_device_(jobs_per_device), device_(std::move(device)) {}

  TrialCost estimate_cost(const Config& config) {
    const CohortSize& cohort = cohort_sizes_.get_or_read(TrainingDataRequest(config));
    const Throughput& throughput = get_throughput(config, cohort.metadata);
    TrialCost cost{.weight_bytes = 4 * static_cast<double>(throughput.parameter_count)};
    cost.checkpoint_bytes = cost.weight_bytes * (config.train.optimizer == OptimizerKind::sgd ? 2 : 3);
    for (int epoch = 0; epoch < config.train.epochs; ++epoch) {
      cost.epoch_seconds.push_back(static_cast<double>(cohort.train_count) *
                                       throughput.training_seconds_per_image.at(get_training_stage(config, epoch)) +
                                   static_cast<double>(cohort.val_count) * throughput.validation_seconds_per_image);
    }
    return cost;
  }

  double estimate_cache_bytes() const {
    std::map<int, size_t> image_count_by_size;
    for (const auto& [request, cohort] : cohort_sizes_.entries()) {
      size_t& image_count = image_count_by_size[request.config.get_resized_size()];
      image_count = std::max(image_count, cohort.train_count + cohort.val_count);
    }
    double bytes = 0;
    for (const auto& [image_size, image_count] : image_count_by_size)
      bytes += static_cast<double>(image_count) * image_size * image_size;
    return bytes;
  }

 private:
  const Throughput& get_throughput(const Config& config, const TrainingData& data) {
    const auto [entry, is_new] = throughput_by_key_.try_emplace(format_throughput_key(config));
    if (is_new) {
      log_info("timing {} at {} px", config.model.name, config.data.image_size);
      // Concurrent trials slow each other, so the benchmark uses the concurrency of the sweep.
      std::vector<Throughput> throughputs(jobs_per_device_);
      run_parallel_jobs(throughputs.size(), jobs_per_device_, [&](size_t i) {
        throughputs[i] = measure_throughput(config, build_initial_model_card(config, data), device_);
      });
      entry->second = throughputs.front();
    }
    return entry->second;
  }

  int jobs_per_device_;
  std::string device_;
  CohortSizeCache cohort_sizes_;
  std::map<std::string, Throughput> throughput_by_key_;
};

void accumulate_round_durations(const std::vector<SweepRound>& rounds, const std::vector<TrialCost>& costs,
                                int slot_count, SweepEstimate& estimate) {
  int first_epoch = 0;
  for (const SweepRound& round : rounds) {
    std::vector<double> trial_seconds;
    for (const TrialCost& cost : costs) {
      const auto epochs_begin = cost.epoch_seconds.begin();
      trial_seconds.push_back(std::reduce(epochs_begin + first_epoch,
                                          epochs_begin + round.pause_after_epoch.value_or(cost.epoch_seconds.size())));
    }
    const size_t trials_per_slot = (round.trial_count + slot_count - 1) / slot_count;
    const double max_trial_seconds = sum_top_k(trial_seconds, 1);
    // Even with idle slots, a round that includes every trial lasts as long as its slowest trial.
    estimate.expected_seconds += std::max(mean(trial_seconds) * static_cast<double>(trials_per_slot),
                                          round.trial_count == costs.size() ? max_trial_seconds : 0);
    estimate.max_seconds +=
        std::max(max_trial_seconds, sum_top_k(trial_seconds, round.trial_count) * static_cast<double>(trials_per_slot) /
                                        static_cast<double>(round.trial_count));
    first_epoch = round.pause_after_epoch.value_or(0);
  }
}

}  // namespace

std::optional<SweepEstimate> estimate_sweep(const Sweep& sweep, KeepWeights keep_weights, int jobs_per_device,
                                            const Runtime& runtime) {
  for (const Trial& trial : sweep.trials) {
    if (file_exists(trial.config.data.manifest)) continue;
    log_warning("cannot estimate time and disk space, because the manifest {} does not exist",
                trial.config.data.manifest.string());
    return std::nullopt;
  }
  const auto slot_count = static_cast<int>(initialize_trial_slots(runtime, jobs_per_device).size());
  TrialCostEstimator estimator(jobs_per_device, runtime.device);
  std::vector<TrialCost> costs;
  std::vector<double> weight_sizes;
  std::vector<double> checkpoint_sizes;
  for (const Trial& trial : sweep.trials) {
    costs.push_back(estimator.estimate_cost(trial.config));
    weight_sizes.push_back(costs.back().weight_bytes);
    checkpoint_sizes.push_back(costs.back().checkpoint_bytes);
  }

  SweepEstimate estimate{.cache_bytes = estimator.estimate_cache_bytes()};
  accumulate_round_durations(sweep.rounds, costs, slot_count, estimate);
  const size_t active_trial_count = slot_count + (sweep.rounds.size() > 1 ? sweep.rounds[1].trial_count : 0);
  // A running trial writes its next checkpoint before it removes the previous one.
  estimate.peak_disk_bytes =
      sum_top_k(checkpoint_sizes, active_trial_count) + sum_top_k(checkpoint_sizes, slot_count) +
      sum_top_k(weight_sizes, keep_weights == KeepWeights::all ? weight_sizes.size() : active_trial_count + 1);
  return estimate;
}

}  // namespace cxrsev
