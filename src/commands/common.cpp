#include "cxrsev/commands/common.hpp"

#include <nlohmann/json.hpp>

#include "cxrsev/pipeline/evaluation/estimate_formats.hpp"

namespace cxrsev {

std::string format_result_estimate(const Estimate& estimate) { return format_estimate(estimate); }

Json result_estimates_to_json(const std::vector<Estimate>& estimates) { return estimates_to_json(estimates); }

}  // namespace cxrsev
