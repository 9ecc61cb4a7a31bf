// Declares the run command, which executes a study, and writes its report.
#pragma once

#include "cxrsev/commands/common.hpp"
#include "cxrsev/experiments/study/study.hpp"

namespace cxrsev {

struct StudyResult {
  fs::path output_directory;
  std::vector<StepReport> steps;
  fs::path report_page;  // empty in a dry run, if the study has a `report` step, or if there is nothing to report
};

std::vector<OutputSpec> list_study_outputs(const StudyOptions& options);
// Executes the steps, and then runs `report` on the output directory unless that is one of the steps.
StudyResult run_study(const StudyOptions& options, const CommandParser& parse_command);

}  // namespace cxrsev
