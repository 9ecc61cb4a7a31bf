// Plans, ranks and tabulates the trials of a sweep. SweepScheduler runs them.
#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>

#include "cxrsev/core/error.hpp"
#include "cxrsev/engine/tasks/task.hpp"
#include "cxrsev/experiments/sweep/sweep.hpp"

namespace cxrsev {
namespace {

constexpr size_t max_trial_count = 10'000;

Strings list_trial_metric_names(const std::string& metric) {
  const std::string extremum = is_lower_better(metric) ? "min" : "max";
  return {"final_train_" + metric,
          "final_val_" + metric,
          extremum + "_train_" + metric,
          extremum + "_val_" + metric,
          "best_epoch",
          "epochs",
          "seconds",
          "parameters",
          "gflops"};
}

// Indexed by TrialStatus. In trials.csv, only the `error` column distinguishes divergence from other failures.
const Strings trial_status_names{"planned", "paused", "stopped", "finished", "failed", "failed"};

std::vector<SweepRound> plan_sweep_rounds(const Config& config, size_t trial_count) {
  std::vector<SweepRound> rounds;
  if (config.sweep.strategy == SweepStrategy::halving) {
    if (std::ranges::count(config.sweep.grid, "train.epochs", &GridAxis::key) > 0) {
      throw InputError(
          "sweep.grid cannot vary train.epochs under halving, because each round's epoch count is derived from it");
    }
    const int factor = config.sweep.halving_factor;
    for (int remaining_rounds = config.sweep.halving_rounds - 1; remaining_rounds > 0 && trial_count > 1;
         --remaining_rounds) {
      const auto epoch_count = static_cast<int>(std::ceil(config.train.epochs / std::pow(factor, remaining_rounds)));
      if (epoch_count == config.train.epochs || (!rounds.empty() && epoch_count == rounds.back().pause_after_epoch))
        continue;
      rounds.push_back({.trial_count = trial_count, .pause_after_epoch = epoch_count});
      trial_count = (trial_count + factor - 1) / factor;
    }
  }
  rounds.push_back({.trial_count = trial_count});
  return rounds;
}

// Returns the values for list_trial_metric_names(), followed by the best value of `selection_column`.
std::vector<double> collect_trial_metrics(const std::optional<TrainResult>& trial_result,
                                          const std::string& selection_column) {
  if (!trial_result) return {};
  const TrainResult& result = *trial_result;
  const std::string metric = get_task(result.card).get_primary_metric();
  const auto find_best_value = [&](const auto& values) {
    return is_lower_better(metric) ? std::ranges::min(values) : std::ranges::max(values);
  };
  const std::vector<double> train_values = result.history.get_column_values("train_" + metric);
  const std::vector<double> val_values = result.history.get_column_values("val_" + metric);
  const std::vector<double> seconds = result.history.get_column_values("seconds");
  return {train_values.back(),
          val_values.back(),
          find_best_value(train_values),
          find_best_value(val_values),
          static_cast<double>(result.best_epoch),
          static_cast<double>(result.history.epoch_count()),
          std::round(10 * std::accumulate(seconds.begin(), seconds.end(), 0.0)) / 10,
          static_cast<double>(result.card.parameter_count),
          result.card.gflops,
          result.history.get_column_values(selection_column)[result.best_epoch - 1]};
}

}  // namespace

Sweep plan_sweep(const Config& config) {
  if (config.sweep.grid.empty()) {
    throw InputError(R"(nas needs a sweep.grid, such as "sweep": {{"grid": {{"train.lr": [1e-4, 5e-5]}}}})");
  }
  Sweep sweep;
  size_t trial_count = 1;
  for (const GridAxis& axis : config.sweep.grid) {
    if (axis.key.starts_with("sweep.") || axis.key == "train.select_by" || axis.key == "data.targets") {
      throw InputError("sweep.grid cannot vary {}: the trials would not be comparable", axis.key);
    }
    trial_count *= axis.values.size();
    if (trial_count > max_trial_count) throw InputError("sweep.grid exceeds the limit of {} trials", max_trial_count);
    sweep.swept_keys.push_back(axis.key);
  }

  Config base_config = config;
  base_config.sweep = {};
  for (size_t index = 0; index < trial_count; ++index) {
    Trial& trial = sweep.trials.emplace_back();
    trial.number = static_cast<int>(index + 1);
    trial.config = base_config;
    size_t stride = trial_count;
    for (const GridAxis& axis : config.sweep.grid) {
      stride /= axis.values.size();
      trial.swept_values.push_back(axis.values[index / stride % axis.values.size()]);
      set_config_option(trial.config, axis.key, Json::parse(trial.swept_values.back()), axis.base_directory,
                        "sweep.grid");
    }
    trial.config = resolve_config(trial.config);
    if (!have_comparable_metrics(trial.config, sweep.trials.front().config))
      throw InputError("sweep.grid mixes models with different tasks or losses: the trials would not be comparable");
  }
  sweep.rounds = plan_sweep_rounds(config, trial_count);
  return sweep;
}

std::optional<size_t> select_best_trial(const std::vector<Trial>& trials, TrialStatus status) {
  std::optional<size_t> best_index;
  std::array<double, 3> best_key{};
  for (size_t i = 0; i < trials.size(); ++i) {
    const auto& result = trials[i].result;
    if (!result || trials[i].status != status) continue;
    const std::vector<double> selection_scores =
        result->history.compute_selection_scores(trials[i].config.train.select_by);
    const std::array ranking_key{std::ranges::max(selection_scores), selection_scores.back(), -result->card.gflops};
    if (!best_index || ranking_key > best_key) {
      best_index = i;
      best_key = ranking_key;
    }
  }
  return best_index;
}

void prune_trials(std::vector<Trial>& trials, int epoch_count, size_t promoted_count) {
  std::vector<std::pair<std::array<double, 3>, size_t>> ranking;
  for (size_t i = 0; i < trials.size(); ++i) {
    const auto& result = trials[i].result;
    if (!result || trials[i].status != TrialStatus::paused) continue;
    const History history = result->history.get_first_epochs(epoch_count);
    const std::vector<double> selection_scores = history.compute_selection_scores(trials[i].config.train.select_by);
    // Accuracies often tie after a few epochs, so the validation loss breaks ties.
    ranking.push_back(
        {{-std::ranges::max(selection_scores), -selection_scores.back(), history.get_column_values("val_loss").back()},
         i});
  }
  std::ranges::sort(ranking);
  for (size_t rank = promoted_count; rank < ranking.size(); ++rank)
    trials[ranking[rank].second].status = TrialStatus::pruned;
}

Table build_trials_table(const Sweep& sweep) {
  const std::string selection_column = "val_" + sweep.trials.front().config.train.select_by;
  Strings column_names{"trial", "status"};
  for (const Strings& name_group :
       {sweep.swept_keys, list_trial_metric_names(get_task(sweep.trials.front().config).get_primary_metric()),
        Strings{"best_" + selection_column, "error"}}) {
    column_names.insert(column_names.end(), name_group.begin(), name_group.end());
  }
  Table table(column_names);
  for (const Trial& trial : sweep.trials) {
    Strings cells{std::to_string(trial.number), trial_status_names[static_cast<size_t>(trial.status)]};
    for (const std::string& value : trial.swept_values) cells.push_back(format_json_unquoted(Json::parse(value)));
    for (const double metric_value : collect_trial_metrics(trial.result, selection_column))
      cells.push_back(format_number(metric_value));
    cells.resize(column_names.size() - 1);
    cells.push_back(trial.error);
    table.add_row(std::move(cells));
  }
  return table;
}

}  // namespace cxrsev
