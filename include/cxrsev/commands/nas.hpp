// Declares the nas command, which trains a run for each point of a grid of configs, and selects the best.
#pragma once

#include "cxrsev/commands/common.hpp"
#include "cxrsev/experiments/sweep/estimate.hpp"
#include "cxrsev/experiments/sweep/sweep.hpp"

namespace cxrsev {

struct NasOptions {
  SweepOptions sweep;
  bool dry_run = false;
};

struct NasRound {
  size_t trial_count = 0;
  int last_epoch = 0;
};

struct NasResult {
  Table trials;  // the contents of trials.csv
  Strings swept_keys;
  std::string selection_metric;
  std::vector<NasRound> rounds;
  std::optional<size_t> best_trial_index;  // a row of `trials`; unset in a dry run
  std::optional<SweepEstimate> estimate;   // set only in a dry run whose manifests exist
};

std::vector<OutputSpec> list_nas_outputs(const NasOptions& options);
NasResult run_nas(const NasOptions& options, const Runtime& runtime);

}  // namespace cxrsev
