// Orders the trials of a round by their estimated cost, so that the round does not end with one long trial.
#pragma once

#include <map>

#include "cxrsev/experiments/sweep/cohort_size_cache.hpp"
#include "cxrsev/experiments/sweep/sweep.hpp"
#include "cxrsev/formats/artifacts/sweep_directory.hpp"

namespace cxrsev {

// Caches each cohort's size and each model's FLOPs, for the later rounds.
class TrialSorter {
 public:
  // Sorts by the FLOPs of the epochs that remain in `directory` before `pause_after_epochs`, then by their step count,
  // both in descending order. The sort is stable. A trial whose inputs are invalid has no cost.
  void sort_longest_first(std::vector<Trial>& trials, const SweepDirectory& directory,
                          std::optional<int> pause_after_epochs);

 private:
  struct RemainingWork {
    double gflops = 0;
    size_t step_count = 0;
    auto operator<=>(const RemainingWork&) const = default;
  };

  RemainingWork estimate_remaining_work(const Config& config, const RunDirectory& run, int end_epoch,
                                        bool do_models_differ);

  CohortSizeCache cohort_sizes_;
  std::map<std::string, double> gflops_by_model_key_;
};

}  // namespace cxrsev
