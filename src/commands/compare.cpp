#include "cxrsev/commands/compare.hpp"

#include <algorithm>

#include "cxrsev/core/error.hpp"
#include "cxrsev/core/log.hpp"
#include "cxrsev/stats/distribution.hpp"

namespace cxrsev {
namespace {

SeedGroup summarize_seed_group(std::span<const Predictions> seeds) {
  SeedGroup group;
  Strings metric_names;
  std::map<std::string, std::vector<double>> values_by_metric;
  for (const Predictions& seed : seeds) {
    if (!std::ranges::is_permutation(seed.classes, seeds.front().classes)) {
      throw InputError("{} and {} cannot be seeds of one model: their classes differ", seeds.front().name, seed.name);
    }
    align_cases(seeds.front(), seed);
    group.source_names.push_back(seed.name);
    for (const Metric& metric :
         ClassificationEvaluator(seed.cases).compute_detailed_metrics(std::vector<float>(seed.table.size(), 1))) {
      if (metric.scope != all_cases_scope) continue;
      if (!values_by_metric.contains(metric.name)) metric_names.push_back(metric.name);
      values_by_metric[metric.name].push_back(metric.value);
    }
  }
  for (const std::string& name : metric_names) {
    if (values_by_metric[name].size() == seeds.size())
      group.metrics.push_back({name, mean(values_by_metric[name]), compute_standard_deviation(values_by_metric[name])});
  }
  return group;
}

}  // namespace

CompareResult run_compare(const CompareOptions& options, const Runtime& runtime) {
  const size_t source_count = options.source_paths.size();
  const size_t seed_count = options.seeds_per_model.value_or(1);
  if (source_count < 2)
    throw InputError("compare needs at least two runs or predictions tables, but got {}", source_count);
  if (source_count % seed_count != 0)
    throw InputError("--seeds {} does not divide the number of sources, {}", seed_count, source_count);
  std::vector<Predictions> models;
  Strings known_labels;
  for (const fs::path& source : options.source_paths) {
    LoadedPredictions source_predictions = load_predictions(PredictionSource(source), options.evaluation_data, runtime);
    if (!source_predictions.manifest_changes.empty())
      log_warning("{}: {}", source.string(), source_predictions.manifest_changes);
    models.push_back(std::move(source_predictions.predictions));
    std::ranges::copy(source_predictions.known_labels, std::back_inserter(known_labels));
  }
  check_mapped_labels(options.evaluation_data, known_labels);

  for (const Predictions& model : models) {
    if (const auto uncertain_count = std::ranges::count(model.cases.predicted, model.cases.class_count);
        uncertain_count > 0) {
      log_warning("{}: uncertain decisions, counted as errors: {}", model.name, uncertain_count);
    }
  }
  auto pairs = list_index_pairs(source_count);
  if (seed_count < source_count)
    std::erase_if(pairs, [&](const auto& pair) { return pair.first % seed_count != pair.second % seed_count; });
  CompareResult comparison{.split = models.front().split,
                           .image_count = models.front().table.size(),
                           .pairs = compare_pairs(models, pairs, options.correction, options.bootstrap)};
  for (size_t first_index = 0; first_index < source_count && seed_count > 1; first_index += seed_count) {
    comparison.seed_groups.push_back(summarize_seed_group(std::span(models).subspan(first_index, seed_count)));
  }
  return comparison;
}

}  // namespace cxrsev
