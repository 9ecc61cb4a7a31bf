#include "cxrsev/commands/nas.hpp"

#include "cxrsev/pipeline/outputs.hpp"

namespace cxrsev {
namespace {

NasResult summarize_sweep(const Sweep& sweep) {
  const TrainConfig& train_config = sweep.trials.front().config.train;
  NasResult result{.trials = build_trials_table(sweep),
                   .swept_keys = sweep.swept_keys,
                   .selection_metric = train_config.select_by,
                   .best_trial_index = sweep.best_trial_index};
  for (const SweepRound& round : sweep.rounds)
    result.rounds.push_back({round.trial_count, round.pause_after_epoch.value_or(train_config.epochs)});
  return result;
}

}  // namespace

std::vector<OutputSpec> list_nas_outputs(const NasOptions& options) {
  return {describe_sweep_output(options.dry_run ? fs::path() : options.sweep.output_directory)};
}

NasResult run_nas(const NasOptions& options, const Runtime& runtime) {
  if (!options.dry_run) return summarize_sweep(run_sweep(options.sweep, runtime));
  const Config config = load_config(options.sweep.config_file, options.sweep.overrides);
  const Sweep sweep = plan_sweep(config);
  NasResult result = summarize_sweep(sweep);
  result.estimate = estimate_sweep(sweep, config.sweep.keep_weights, options.sweep.jobs_per_device, runtime);
  return result;
}

}  // namespace cxrsev
