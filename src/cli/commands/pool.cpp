#include "cxrsev/commands/pool.hpp"

#include <nlohmann/json.hpp>

#include "cli/command.hpp"
#include "cli/render.hpp"

namespace cxrsev {
namespace {

class PoolCommand : public Command {
  CommandHelp get_help() const override {
    return {"pool", "Concatenate the test predictions of several folds into one table",
            "fold-*/test/predictions.csv --out pooled.csv"};
  }

  void declare_flags(FlagSet& flags) override {
    flags.add("TABLES", options_.table_files, "Predictions tables with the same columns and disjoint images")
        .set_required();
    flags.add_output_path("--out", options_.output_file, "The table to write").set_required();
  }

  std::vector<OutputSpec> list_outputs() const override { return list_pool_outputs(options_); }

  CommandResult run(const CommandContext& /*context*/) override {
    const Table pooled_table = run_pool(options_);
    const std::string split = get_split_name(pooled_table);
    return {
        {{"images", pooled_table.size()}, {"split", split}},
        fmt::format("Split {}: {} images from {} tables\n", split, pooled_table.size(), options_.table_files.size())};
  }

  PoolOptions options_;
};

const CommandRegistration<PoolCommand> pool_registration(CommandGroup::evaluation, 30);

}  // namespace
}  // namespace cxrsev
