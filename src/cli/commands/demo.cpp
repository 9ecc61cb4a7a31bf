#include "cxrsev/commands/demo.hpp"

#include "cli/command.hpp"
#include "cli/study_result.hpp"

namespace cxrsev {
namespace {

class DemoCommand : public Command {
  CommandHelp get_help() const override {
    return {"demo", "Run the RSNA study on synthetic phantoms, with no download", "--out cxrsev-demo"};
  }

  bool is_distributed() const override { return true; }

  void declare_flags(FlagSet& flags) override {
    flags.add_output_path("--out", options_.output_directory, "The directory for data and results [cxrsev-demo]");
  }

  std::vector<OutputSpec> list_outputs() const override { return list_demo_outputs(options_); }

  CommandResult run(const CommandContext& context) override {
    CommandResult result = format_study_result(run_demo(options_, context.parse_step));
    result.json["synthetic"] = true;
    result.text += "The data is synthetic: these metrics do not indicate performance on real radiographs.\n";
    return result;
  }

  DemoOptions options_;
};

const CommandRegistration<DemoCommand> demo_registration(CommandGroup::studies, 20);

}  // namespace
}  // namespace cxrsev
