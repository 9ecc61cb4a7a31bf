#include "cxrsev/commands/compare.hpp"

#include <fmt/format.h>

#include <cmath>

#include "cli/command.hpp"
#include "cli/render.hpp"
#include "cli/shared_flags.hpp"

namespace cxrsev {
namespace {

std::string format_p_value(double p_value) {
  return std::isnan(p_value) ? "undefined" : fmt::format("{:.3g}", p_value);
}

void append_paired_comparisons(const std::vector<PairedComparison>& pairs, CommandResult& result) {
  for (const PairedComparison& pair : pairs) {
    result.json["pairs"].push_back({{"first", pair.first_name},
                                    {"second", pair.second_name},
                                    {"as_detection", pair.is_binary_detection},
                                    {"patients_repeat", pair.has_repeated_patients},
                                    {"only_first_right", pair.only_first_correct_count},
                                    {"only_second_right", pair.only_second_correct_count},
                                    {"mcnemar_p", pair.mcnemar_p},
                                    {"mcnemar_p_adjusted", pair.mcnemar_p_adjusted},
                                    {"delong_p", pair.delong_p},
                                    {"delong_p_adjusted", pair.delong_p_adjusted},
                                    {"differences", result_estimates_to_json(pair.differences)}});
    Table table({"metric", "first minus second (95% interval)"});
    for (const Estimate& difference : pair.differences)
      table.add_row({difference.name, format_result_estimate(difference)});
    result.text += fmt::format(
        "\n{} against {}{}\nMcNemar: p {}, adjusted {}; only the first is correct on {}, only the second on {}\n"
        "DeLong: p {}, adjusted {}\n{}",
        pair.first_name, pair.second_name,
        pair.is_binary_detection ? ", as normal versus abnormal, since their classes differ" : "",
        format_p_value(pair.mcnemar_p), format_p_value(pair.mcnemar_p_adjusted), pair.only_first_correct_count,
        pair.only_second_correct_count, format_p_value(pair.delong_p), format_p_value(pair.delong_p_adjusted),
        format_text_table(table));
  }
  if (std::ranges::any_of(pairs, &PairedComparison::has_repeated_patients)) {
    result.text += "\nImages share patients, so the intervals and the tests are clustered by patient.\n";
  }
}

void append_seed_statistics(const std::vector<SeedGroup>& groups, CommandResult& result) {
  for (const auto& [sources, metric_spreads] : groups) {
    Json metrics;
    Table table({"metric", "mean", "SD"});
    for (const auto& [metric, mean, standard_deviation] : metric_spreads) {
      metrics[metric] = {{"mean", mean}, {"deviation", standard_deviation}};
      table.add_row({metric, std::isnan(mean) ? "undefined" : fmt::format("{:.4f}", mean),
                     std::isnan(mean) ? "" : fmt::format("{:.4f}", standard_deviation)});
    }
    result.json["seeds"].push_back({{"sources", sources}, {"metrics", metrics}});
    result.text += fmt::format("\nMean and SD over the seeds {}\n{}", join(sources), format_text_table(table));
  }
}

class CompareCommand : public Command {
  CommandHelp get_help() const override {
    return {"compare", "Test whether models differ on the same images",
            "test/a/predictions.csv test/b/predictions.csv"};
  }

  void declare_flags(FlagSet& flags) override {
    flags.add("SOURCES", options_.source_paths, "Predictions tables or run directories").set_required();
    declare_evaluation_flags(flags, options_.evaluation_data);
    flags.add("--correction", correction_, "The correction for multiple comparisons")
        .set_choices({"bonferroni", "holm"});
    flags
        .add("--seeds", options_.seeds_per_model,
             "Treat this many consecutive sources as seeds of one model, and report their mean and SD")
        .set_range(2, 1000);
    declare_bootstrap_flags(flags, options_.bootstrap);
  }

  std::vector<OutputSpec> list_outputs() const override { return {}; }

  CommandResult run(const CommandContext& context) override {
    options_.correction = correction_ == "holm" ? PValueCorrection::holm : PValueCorrection::bonferroni;
    const auto [split, image_count, pairs, seed_groups] = run_compare(options_, context.runtime);
    CommandResult result{
        {{"split", split},
         {"images", image_count},
         {"correction", correction_},
         {"pairs", Json::array()},
         {"seeds", Json::array()}},
        fmt::format("Split {}: {} images; pairs: {}; correction: {}\n", split, image_count, pairs.size(), correction_)};
    append_paired_comparisons(pairs, result);
    append_seed_statistics(seed_groups, result);
    return result;
  }

  CompareOptions options_;
  std::string correction_ = "bonferroni";
};

const CommandRegistration<CompareCommand> compare_registration(CommandGroup::evaluation, 10);

}  // namespace
}  // namespace cxrsev
