#include "cxrsev/commands/nas.hpp"

#include <cmath>

#include "cli/command.hpp"
#include "cli/render.hpp"
#include "cli/shared_flags.hpp"
#include "cxrsev/core/progress.hpp"
#include "cxrsev/formats/artifacts/sweep_directory.hpp"

namespace cxrsev {
namespace {

std::string format_trials_table(const NasResult& sweep, const Strings& metric_columns) {
  Strings column_names{"trial", "status"};
  column_names.insert(column_names.end(), sweep.swept_keys.begin(), sweep.swept_keys.end());
  column_names.insert(column_names.end(), metric_columns.begin(), metric_columns.end());
  return format_text_table(sweep.trials, column_names);
}

CommandResult format_sweep_plan(const NasResult& sweep) {
  CommandResult result{{{"trials", table_to_json(sweep.trials, {"error"})}, {"best", nullptr}, {"estimate", nullptr}},
                       format_trials_table(sweep, {})};
  const bool is_halving = sweep.rounds.size() > 1;
  if (is_halving) {
    for (const auto& [trial_count, last_epoch] : sweep.rounds) {
      result.json["rounds"].push_back({{"trials", trial_count}, {"epochs", last_epoch}});
      result.text += fmt::format("Trials that train to epoch {}: {}\n", last_epoch, trial_count);
    }
  }
  if (sweep.estimate) {
    const auto& [expected_seconds, max_seconds, peak_bytes, cache_bytes] = *sweep.estimate;
    result.json["estimate"] = {{"seconds", expected_seconds},
                               {"seconds_at_most", max_seconds},
                               {"peak_bytes", peak_bytes},
                               {"cache_bytes", cache_bytes}};
    result.text += fmt::format(
        "Time: about {}{}, plus decoding and checkpoints\nDisk: up to {:.0f} MB, and {:.0f} MB in the image cache\n",
        format_duration(expected_seconds),
        is_halving ? " (" + format_duration(max_seconds) + " if the slowest trials are promoted)" : "",
        std::ceil(peak_bytes / megabyte), std::ceil(cache_bytes / megabyte));
  }
  return result;
}

CommandResult format_sweep_result(const NasResult& sweep, const SweepDirectory& directory) {
  const Json trials = table_to_json(sweep.trials, {"error"});
  const size_t best_index = sweep.best_trial_index.value_or(0);
  return {.json = {{"trials", trials}, {"best", trials[best_index]}, {"split", "val"}},
          .text = fmt::format(
              "{}Best on the val split: trial {}, in {}\n",
              format_trials_table(sweep, {"best_val_" + sweep.selection_metric, "best_epoch", "epochs", "seconds"}),
              best_index + 1, directory.get_best_directory().string())};
}

class NasCommand : public Command {
  CommandHelp get_help() const override {
    return {"nas", "Train a grid of configs and select the best; run it again to resume",
            "configs/rsna/paper/sweep-tier1.json --set data.manifest=split.csv --out sweeps/tier1",
            "cxrsev train --help lists the config keys.\n\n"};
  }

  bool is_distributed() const override { return true; }

  std::optional<TrainingCommand> get_training_command() const override {
    if (options_.dry_run) return std::nullopt;
    const SweepOptions& sweep = options_.sweep;
    return TrainingCommand{sweep.config_file, sweep.overrides, sweep.output_directory, /*is_sweep=*/true};
  }

  void declare_flags(FlagSet& flags) override {
    SweepOptions& sweep = options_.sweep;
    declare_config_flags(flags, sweep.config_file, sweep.overrides);
    flags.add_output_path("--out", sweep.output_directory, "The directory for the trials, trials.csv and best/");
    flags
        .add("--jobs", sweep.jobs_per_device,
             "The number of concurrent trials per device; the CPU threads are divided among them")
        .set_range(1, 32);
    flags.add("--dry-run", options_.dry_run,
              "List the trials, and estimate time and disk space from a few timed steps");
  }

  std::vector<OutputSpec> list_outputs() const override { return list_nas_outputs(options_); }

  CommandResult run(const CommandContext& context) override {
    const NasResult sweep = run_nas(options_, context.runtime);
    return options_.dry_run ? format_sweep_plan(sweep) : format_sweep_result(sweep, {options_.sweep.output_directory});
  }

  NasOptions options_;
};

const CommandRegistration<NasCommand> nas_registration(CommandGroup::rsna_pipeline, 40);

}  // namespace

}  // namespace cxrsev
