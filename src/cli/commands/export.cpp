#include "cxrsev/commands/export.hpp"

#include "cli/command.hpp"
#include "cli/render.hpp"

namespace cxrsev {
namespace {

class ExportCommand : public Command {
  CommandHelp get_help() const override {
    return {"export", "Write a manifest's images as PNG files, in one directory per class",
            "tiers.csv --out rsna-severity"};
  }

  void declare_flags(FlagSet& flags) override {
    flags.add("MANIFEST", options_.manifest_file, "A manifest with paths and labels").set_required();
    flags.add("--size", options_.image_size, "Resize the images to this width and height [the original size]")
        .set_range(1, 10'000);
    flags.add("--by-split", options_.by_split, "Put the class directories inside train/, val/ and test/");
    flags.add_output_path("--out", options_.output_directory, "The output directory").set_required();
  }

  std::vector<OutputSpec> list_outputs() const override { return list_export_outputs(options_); }

  CommandResult run(const CommandContext& /*context*/) override {
    const Table manifest = run_export(options_);
    const ValueCounts counts = count_values(manifest.get_column(columns::label));
    return {{{"images", manifest.size()}, {"counts", counts}}, format_counts_table("label", counts)};
  }

  ExportOptions options_;
};

const CommandRegistration<ExportCommand> export_registration(CommandGroup::data, 50);

}  // namespace
}  // namespace cxrsev
