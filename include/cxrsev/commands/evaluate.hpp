// Declares the evaluate command, which computes metrics with confidence intervals for a model or any predictions table.
#pragma once

#include "cxrsev/commands/common.hpp"
#include "cxrsev/pipeline/evaluation/evaluation.hpp"

namespace cxrsev {

// Opens the source, because its prediction type determines the file names.
std::vector<OutputSpec> list_evaluate_outputs(const EvaluateOptions& options);

EvaluateResult run_evaluate(const EvaluateOptions& options, const Runtime& runtime);

}  // namespace cxrsev
