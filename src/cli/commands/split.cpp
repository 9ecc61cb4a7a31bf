#include "cxrsev/commands/split.hpp"

#include "cli/command.hpp"
#include "cli/render.hpp"
#include "cxrsev/core/error.hpp"

namespace cxrsev {
namespace {

class SplitCommand : public Command {
  CommandHelp get_help() const override {
    return {"split", "Create stratified train, val and test splits, grouped by patient", "tiers.csv --out split.csv"};
  }

  void declare_flags(FlagSet& flags) override {
    SplitSpec& spec = options_.spec;
    flags.add("MANIFEST", options_.manifest_file, "The manifest to split").set_required();
    flags.add("--ratios", ratios_, "Split sizes in percent; incompatible with --test-fold [70,15,15]")
        .set_placeholder("TRAIN,VAL,TEST");
    flags.add("--seed", spec.seed, "The seed of the shuffle");
    flags.add("--group-by", group_by_, "The unit whose images must all be in one split")
        .set_choices({"patient", "none"});
    flags.add("--keep-test", spec.keep_test, "Keep the manifest's test rows, and split only the other rows");
    flags.add("--replace", spec.replace_existing, "Replace the manifest's existing split column");
    flags.add("--folds", spec.fold_count, "Divide training and validation into this many folds; see data.fold");
    flags
        .add("--test-fold", spec.test_fold,
             "Cross-validate: divide all images into folds; this fold is the test split, and the next is val")
        .set_range(1, 1000);
    flags.add_output_path("--out", options_.output_file, "The manifest to write").set_required();
  }

  std::vector<OutputSpec> list_outputs() const override { return list_split_outputs(options_); }

  CommandResult run(const CommandContext& /*context*/) override {
    if (ratios_ && options_.spec.test_fold > 0)
      throw InputError("--ratios is incompatible with --test-fold, whose folds have equal sizes");
    options_.spec.ratios = ratios_.value_or(options_.spec.ratios);
    options_.spec.group_by_patient = group_by_ == "patient";
    SplitResult result = run_split(options_);
    Table table({"label", "train", "val", "test"});
    for (const std::string& label : result.labels.empty() ? Strings{""} : result.labels) {
      Strings cells{label};
      for (const std::string& name : split_names)
        cells.push_back(std::to_string(result.label_counts_by_split[name][label]));
      table.add_row(cells);
    }
    const auto& patient_count = result.cross_split_patient_count;
    return {{{"counts", result.label_counts_by_split},
             {"patients_in_several_splits", patient_count ? Json(*patient_count) : Json()},
             {"group_by", group_by_},
             {"seed", options_.spec.seed}},
            fmt::format("{}Patients in several splits: {}\n", format_text_table(table),
                        patient_count ? std::to_string(*patient_count) : "unknown")};
  }

  SplitOptions options_;
  std::optional<std::array<double, 3>> ratios_;
  std::string group_by_ = "patient";
};

const CommandRegistration<SplitCommand> split_registration(CommandGroup::rsna_pipeline, 30);

}  // namespace
}  // namespace cxrsev
