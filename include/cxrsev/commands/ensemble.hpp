// Declares the ensemble command, which selects runs and their voting weights on the validation split.
#pragma once

#include "cxrsev/commands/common.hpp"
#include "cxrsev/core/json.hpp"
#include "cxrsev/pipeline/inputs/held_out.hpp"
#include "cxrsev/stats/voting.hpp"

namespace cxrsev {

struct EnsembleOptions {
  Paths run_directories;
  std::optional<int> member_count;  // defaults to 3, or to all runs if there are fewer
  std::string voting = "weighted";  // or "mean"
  std::string select_by = "accuracy";
  bool measure_optimism = false;
  HeldOutOptions test_data;  // used only with `measure_optimism`
  fs::path output_directory;
};

struct RankedRun {
  fs::path relative_path;  // relative to the ensemble directory
  std::string model_name;
  double validation_metric = 0;
  std::optional<double> weight;  // unset if the run is not a member
};

// Voting weights, and the metric that they reach on the test split.
struct VotingWeightsTestResult {
  std::vector<double> weights;
  double test_metric = 0;
};

// The optimistic bias that fitting the voting weights on the test split would cause.
struct SelectionBias {
  size_t image_count = 0;
  VotingWeightsTestResult fitted_on_val;
  VotingWeightsTestResult fitted_on_test;

  double get_optimism() const { return fitted_on_test.test_metric - fitted_on_val.test_metric; }
};

struct EnsembleResult {
  std::string voting;
  std::string select_by;
  size_t validation_image_count = 0;
  double validation_metric = 0;
  std::vector<RankedRun> runs;  // best first
  std::optional<SelectionBias> selection_bias;
};

std::vector<OutputSpec> list_ensemble_outputs(const EnsembleOptions& options);
EnsembleResult run_ensemble(const EnsembleOptions& options, const Runtime& runtime);
// Returns the contents of ensemble.json.
Json ensemble_result_to_json(const EnsembleResult& result);

}  // namespace cxrsev
