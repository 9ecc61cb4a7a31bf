#include "cxrsev/commands/train.hpp"

#include "cli/command.hpp"
#include "cli/render.hpp"
#include "cli/shared_flags.hpp"
#include "cxrsev/commands/installation.hpp"

namespace cxrsev {
namespace {

std::string format_config_help() {
  std::string text;
  for (const auto& [key, default_value, expected_format, help] : list_config_keys()) {
    text += fmt::format("  {}{}: {}\n      {}\n", key, default_value.empty() ? "" : " [" + default_value + "]",
                        expected_format, help);
  }
  return text;
}

class TrainCommand : public Command {
  CommandHelp get_help() const override {
    return {"train", "Train one model; run it again to resume",
            "configs/rsna/paper/winner-tier1.json --set data.manifest=split.csv --out runs/tier1",
            fmt::format("Config keys [defaults]:\n{}\nModels: {}\n\n", format_config_help(),
                        join(list_architecture_names()))};
  }

  bool is_distributed() const override { return true; }

  std::optional<TrainingCommand> get_training_command() const override {
    return TrainingCommand{options_.config_file, options_.overrides, options_.output_directory};
  }

  void declare_flags(FlagSet& flags) override {
    declare_config_flags(flags, options_.config_file, options_.overrides);
    flags.add_output_path("--out", options_.output_directory, "The run directory").set_required();
  }

  std::vector<OutputSpec> list_outputs() const override { return list_train_outputs(options_); }

  CommandResult run(const CommandContext& context) override {
    const TrainResult result = run_train(options_, context.runtime);
    const Table best_row = get_best_epoch_row(result);
    return {{{"best_epoch", result.best_epoch},
             {"epochs", result.history.epoch_count()},
             {"split", "val"},
             {"skipped", result.skipped_count},
             {"best", table_to_json(best_row, {})[0]}},
            fmt::format("Best of {} epochs, selected on the val split:\n{}{}", result.history.epoch_count(),
                        format_text_table(best_row, list_summary_columns(result)),
                        format_skipped_count(result.skipped_count))};
  }

  TrainOptions options_;
};

const CommandRegistration<TrainCommand> train_registration(CommandGroup::rsna_pipeline, 50);

}  // namespace
}  // namespace cxrsev
