#include "cxrsev/report/analysis/expected_metrics.hpp"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "cxrsev/core/error.hpp"
#include "cxrsev/core/json.hpp"

namespace cxrsev {

std::vector<ExpectedMetric> read_expected_metrics(const fs::path& path, const Strings& protocols) {
  const Json document = read_json(path);
  check_json_keys(document, {"source", "protocols", "figures"}, path.string());
  const Json entries = document.value("figures", Json());
  if (!entries.is_object() || entries.empty()) {
    throw InputError(R"({} must contain "figures": {{"NAME": {{"value": V, "tolerance": T}}, ...}})", path.string());
  }
  std::vector<ExpectedMetric> metrics;
  Strings known_protocols;
  for (const auto& [name, entry] : entries.items()) {
    const std::string error_context = fmt::format("{}, metric '{}'", path.string(), name);
    check_json_keys(entry, {"value", "tolerance", "protocol"}, error_context);
    const Json tolerance = entry.value("tolerance", Json(0));
    if (!entry.value("value", Json()).is_number() || !tolerance.is_number() || tolerance < 0) {
      throw InputError("{}: 'value' must be a number and 'tolerance' a non-negative number, got {}", error_context,
                       entry.dump());
    }
    Strings metric_protocols;
    // "protocol" is a string or an array. Iterating over a JSON string yields that string.
    for (const Json& protocol : entry.value("protocol", Json()))
      metric_protocols.push_back(format_json_unquoted(protocol));
    std::ranges::copy_if(metric_protocols, std::back_inserter(known_protocols),
                         [&](const std::string& protocol) { return !contains(known_protocols, protocol); });
    if (protocols.empty() || std::ranges::find_first_of(metric_protocols, protocols) != metric_protocols.end())
      metrics.push_back({name, entry["value"], tolerance, join(metric_protocols)});
  }
  for (const std::string& protocol : protocols) {
    if (!contains(known_protocols, protocol))
      throw InputError("no metric in {} has the protocol '{}'; available protocols: {}", path.string(), protocol,
                       join(known_protocols));
  }
  return metrics;
}

void compare_expected_metrics(std::vector<ExpectedMetric>& metrics,
                              const std::map<std::string, double>& actual_values) {
  for (ExpectedMetric& metric : metrics) {
    const auto entry = actual_values.find(metric.name);
    if (entry == actual_values.end() || std::isnan(entry->second)) continue;
    metric.actual_value = entry->second;
    // The epsilon absorbs floating-point error: 0.95 - 0.94 is slightly greater than 0.01.
    metric.is_within_tolerance = std::abs(entry->second - metric.expected_value) <= metric.tolerance + 1e-12;
  }
}

}  // namespace cxrsev
