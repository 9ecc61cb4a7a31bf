#include "cxrsev/commands/run.hpp"

#include "cli/command.hpp"
#include "cli/study_result.hpp"

namespace cxrsev {
namespace {

class RunCommand : public Command {
  CommandHelp get_help() const override {
    return {"run", "Run all steps of a study; run it again to resume",
            "configs/rsna/quick/study.json --data rsna --set metadata=mappings.json --out results"};
  }

  bool is_distributed() const override { return true; }

  void declare_flags(FlagSet& flags) override {
    flags.add_config_path("STUDY", options_.study_file, "The study file").set_required();
    flags.add("--data", options_.data_directory, "The data set's directory");
    flags.add("--set", options_.overrides, "Set one of the study's variables; may be repeated")
        .set_placeholder("NAME=VALUE");
    flags.add_output_path("--out", options_.output_directory, "The directory for all results").set_required();
    flags.add("--dry-run", options_.dry_run, "List the steps without running them");
  }

  std::vector<OutputSpec> list_outputs() const override { return list_study_outputs(options_); }

  CommandResult run(const CommandContext& context) override {
    return format_study_result(run_study(options_, context.parse_step));
  }

  StudyOptions options_;
};

const CommandRegistration<RunCommand> run_registration(CommandGroup::studies, 10);

}  // namespace
}  // namespace cxrsev
