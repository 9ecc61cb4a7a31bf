#include "cxrsev/commands/profile.hpp"

#include "cli/command.hpp"
#include "cli/render.hpp"
#include "cxrsev/commands/installation.hpp"

namespace cxrsev {
namespace {

class ProfileCommand : public Command {
  CommandHelp get_help() const override {
    return {"profile", "Count a model's parameters and GFLOPs, and measure its latency for one image",
            "resnet50 --image-size 224", fmt::format("Models: {}\n\n", join(list_architecture_names()))};
  }

  void declare_flags(FlagSet& flags) override {
    flags.add("MODEL", options_.model_name_or_path, "An architecture name, a run or an ensemble").set_required();
    flags.add("--image-size", options_.image_size, "The input width and height [224; 299 for inception_v3]")
        .set_range(16, 4096);
    flags.add("--classes", options_.class_count, "The number of outputs [2]").set_range(1, 100'000);
    flags.add_output_path("--out", options_.output_file, "The CSV file to write, for cxrsev report");
  }

  std::vector<OutputSpec> list_outputs() const override { return list_profile_outputs(options_); }

  CommandResult run(const CommandContext& context) override {
    const Table table = run_profile(options_, context.runtime);
    return {table_to_json(table, {"model", "compute"})[0], format_text_table(table)};
  }

  ProfileOptions options_;
};

const CommandRegistration<ProfileCommand> profile_registration(CommandGroup::models, 50);

}  // namespace
}  // namespace cxrsev
