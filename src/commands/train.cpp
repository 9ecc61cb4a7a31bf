#include "cxrsev/commands/train.hpp"

#include "cxrsev/core/log.hpp"
#include "cxrsev/engine/tasks/task.hpp"
#include "cxrsev/pipeline/outputs.hpp"

namespace cxrsev {

std::vector<OutputSpec> list_train_outputs(const TrainOptions& options) {
  return {describe_run_output(options.output_directory)};
}

TrainResult run_train(const TrainOptions& options, const Runtime& runtime) {
  Config config = load_config(options.config_file, options.overrides);
  if (!config.sweep.grid.empty())
    log_warning("train trains a single run and ignores sweep.grid; use nas to run the grid");
  config.sweep = {};
  return train_model(resolve_config(config), {options.output_directory}, runtime);
}

Table get_best_epoch_row(const TrainResult& result) {
  return result.history.table().select_rows({static_cast<size_t>(result.best_epoch - 1)});
}

Strings list_summary_columns(const TrainResult& result) {
  const Table history = result.history.table();
  Strings column_names{"epoch", "train_loss", "val_loss"};
  for (const std::string& metric : get_task(result.card).selection_metrics) {
    if (metric != "loss" && metric != "balanced_accuracy" && history.has_column("val_" + metric))
      column_names.push_back("val_" + metric);
  }
  return column_names;
}

}  // namespace cxrsev
