// Executes the steps of a study. A step is skipped if its arguments, the files that it read or wrote, and the version
// of cxrsev are unchanged.
#pragma once

#include <vector>

#include "cxrsev/experiments/study/step.hpp"
#include "cxrsev/experiments/study/study_plan.hpp"
#include "cxrsev/experiments/weights.hpp"

namespace cxrsev {

struct StudyOptions {
  fs::path study_file;
  fs::path data_directory;  // optional
  Strings overrides;        // NAME=VALUE for the study's variables
  fs::path output_directory;
  bool dry_run = false;
};

enum class StepStatus { planned, ran, unchanged };

struct StepReport {
  StudyStep step;
  StepStatus status = StepStatus::planned;
  StepResult result;  // empty if the step is only planned
};

// Validates the arguments of all steps, and then runs the steps in order. The weights of all steps are resolved before
// the first training step runs.
std::vector<StepReport> execute_study(const StudyOptions& options, const CommandParser& parse_command);

// Returns the weights that a first run of the study would read. It needs no data set.
std::vector<WeightsSource> list_study_weights(const fs::path& study_file, const Strings& overrides,
                                              const CommandParser& parse_command);

}  // namespace cxrsev
