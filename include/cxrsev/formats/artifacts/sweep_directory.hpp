// Defines the file layout of a sweep directory.
#pragma once

#include <fmt/format.h>

#include "cxrsev/formats/artifacts/run_directory.hpp"

namespace cxrsev {

struct SweepDirectory {
  fs::path path;

  fs::path get_config_file() const { return path / "resolved-sweep.json"; }
  fs::path get_trials_file() const { return path / "trials.csv"; }
  fs::path get_best_directory() const { return path / "best"; }

  // Trials are numbered from 1.
  static std::string get_trial_name(int trial_number) { return fmt::format("trial-{:02}", trial_number); }
  RunDirectory get_trial_directory(int trial_number) const { return {path / get_trial_name(trial_number)}; }
  // Returns the file that holds the error message of a trial that diverged.
  fs::path get_divergence_file(int trial_number) const { return path / get_trial_name(trial_number) / "diverged.txt"; }
};

}  // namespace cxrsev
