// Declares the compare command, which runs paired tests between models, and summarizes their metrics over seeds.
#pragma once

#include "cxrsev/commands/shared_options.hpp"
#include "cxrsev/stats/comparison.hpp"

namespace cxrsev {

struct CompareOptions {
  Paths source_paths;  // run directories or predictions tables
  EvaluationDataOptions evaluation_data;
  PValueCorrection correction = PValueCorrection::bonferroni;
  std::optional<int> seeds_per_model;  // the number of consecutive sources that are seeds of one model
  BootstrapOptions bootstrap;
};

struct MetricSpread {
  std::string metric_name;
  double mean = 0;
  double standard_deviation = 0;
};

struct SeedGroup {
  Strings source_names;
  std::vector<MetricSpread> metrics;
};

struct CompareResult {
  std::string split;
  size_t image_count = 0;
  std::vector<PairedComparison> pairs;
  std::vector<SeedGroup> seed_groups;
};

// If each model has several seeds, the i-th seed of a model is paired only with the i-th seeds of the other models.
CompareResult run_compare(const CompareOptions& options, const Runtime& runtime);

}  // namespace cxrsev
