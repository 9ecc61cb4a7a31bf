// Includes the types that every command's interface uses.
//
// The header of a command NAME declares NameOptions, NameResult, list_NAME_outputs() and run_NAME(). The caller passes
// the outputs to an OutputGuard, which must be active while run_NAME() writes them.
#pragma once

#include "cxrsev/core/io/output_guard.hpp"
#include "cxrsev/core/json.hpp"
#include "cxrsev/experiments/study/step.hpp"
#include "cxrsev/pipeline/runtime.hpp"
#include "cxrsev/stats/intervals.hpp"

namespace cxrsev {

// These format the estimates in a command's result as evaluate does.
std::string format_result_estimate(const Estimate& estimate);
Json result_estimates_to_json(const std::vector<Estimate>& estimates);

}  // namespace cxrsev
