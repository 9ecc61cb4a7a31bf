// Declares the train command, which trains one config into one run directory.
#pragma once

#include "cxrsev/commands/common.hpp"
#include "cxrsev/experiments/train.hpp"

namespace cxrsev {

struct TrainOptions {
  fs::path config_file;
  Strings overrides;  // KEY=VALUE
  fs::path output_directory;
};

std::vector<OutputSpec> list_train_outputs(const TrainOptions& options);
// Starts or resumes the run. If it has already finished, only reads its result.
TrainResult run_train(const TrainOptions& options, const Runtime& runtime);

// Returns the row of history.csv for the best epoch.
Table get_best_epoch_row(const TrainResult& result);
// Returns the columns of history.csv that summarize an epoch: its number, the losses and the task's main metrics.
Strings list_summary_columns(const TrainResult& result);

}  // namespace cxrsev
