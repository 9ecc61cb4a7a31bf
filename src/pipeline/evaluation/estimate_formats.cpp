#include "cxrsev/pipeline/evaluation/estimate_formats.hpp"

#include <fmt/format.h>

#include <cmath>
#include <nlohmann/json.hpp>

namespace cxrsev {

std::string format_estimate(const Estimate& estimate) {
  if (std::isnan(estimate.value)) return "undefined";
  if (std::isnan(estimate.interval.low)) return fmt::format("{:.4f}", estimate.value);
  return fmt::format("{:.4f} ({:.4f} to {:.4f})", estimate.value, estimate.interval.low, estimate.interval.high);
}

Json estimates_to_json(const std::vector<Estimate>& estimates) {
  Json metrics;
  for (const Estimate& estimate : estimates) {
    const auto& interval = estimate.interval;
    // NaN is written as null.
    metrics[estimate.name] = {{"value", estimate.value},
                              {"ci", std::isnan(interval.low) ? Json() : Json{interval.low, interval.high}},
                              {"method", estimate.method}};
  }
  return metrics;
}

Table create_estimates_table(Strings key_columns) {
  key_columns.insert(key_columns.end(), {"metric", "value", "ci_low", "ci_high", "method", "split"});
  return Table(key_columns);
}

void append_estimate_rows(Table& table, const Strings& key_cells, const std::vector<Estimate>& estimates,
                          const std::string& split) {
  for (const Estimate& estimate : estimates) {
    Strings cells = key_cells;
    cells.insert(cells.end(), {estimate.name, format_number(estimate.value), format_number(estimate.interval.low),
                               format_number(estimate.interval.high), estimate.method, split});
    table.add_row(std::move(cells));
  }
}

Table build_estimates_summary_table(const std::vector<Estimate>& estimates) {
  Table table({"metric", "value", "95% interval", "method"});
  for (const Estimate& estimate : estimates) {
    if (std::isnan(estimate.value)) {
      table.add_row({estimate.name, "undefined"});
    } else if (std::isnan(estimate.interval.low)) {
      table.add_row({estimate.name, fmt::format("{:.4f}", estimate.value), "undefined"});
    } else {
      table.add_row({estimate.name, fmt::format("{:.4f}", estimate.value),
                     fmt::format("{:.4f} to {:.4f}", estimate.interval.low, estimate.interval.high), estimate.method});
    }
  }
  return table;
}

}  // namespace cxrsev
