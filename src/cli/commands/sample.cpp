#include "cxrsev/commands/sample.hpp"

#include "cli/command.hpp"
#include "cli/render.hpp"
#include "cli/shared_flags.hpp"

namespace cxrsev {
namespace {

class SampleCommand : public Command {
  CommandHelp get_help() const override {
    return {
        "sample", "Select a random, class-balanced subset of a manifest, and map its labels to classes",
        "rsna.csv --map normal=normal --map opacity=pneumonia --map not_normal= --per-class 1000 --out external.csv"};
  }

  void declare_flags(FlagSet& flags) override {
    flags.add("MANIFEST", options_.manifest_file, "The manifest to sample from").set_required();
    declare_split_flag(flags, options_.split, "The split to sample from; each split is balanced separately [all]");
    declare_label_map_flag(flags, options_.label_mappings);
    flags.add("--per-class", options_.images_per_class, "The number of images per class [all rows, unbalanced]")
        .set_range(1, 100'000'000);
    flags.add("--share", options_.fraction, "Keep this fraction of each split; labels are not required [1]");
    flags.add("--seed", options_.seed, "The random seed");
    flags.add_output_path("--out", options_.output_file, "The manifest to write").set_required();
  }

  std::vector<OutputSpec> list_outputs() const override { return list_sample_outputs(options_); }

  CommandResult run(const CommandContext& /*context*/) override {
    const Table subset = run_sample(options_);
    const char* counted_column = subset.has_column(columns::label) ? "label" : "split";
    const ValueCounts counts = count_values(subset.get_column_or_blank(counted_column));
    return {{{"images", subset.size()}, {"counts", counts}, {"seed", options_.seed}},
            format_counts_table(counted_column, counts)};
  }

  SampleOptions options_;
};

const CommandRegistration<SampleCommand> sample_registration(CommandGroup::data, 30);

}  // namespace
}  // namespace cxrsev
