// Defines the task-independent form in which evaluate and predict report their results.
#pragma once

#include <string>
#include <vector>

#include "cxrsev/formats/tables/manifest.hpp"

namespace cxrsev {

// The CLI prints `text` verbatim, followed by `table` if it has columns.
struct SummarySection {
  std::string text;
  Table table;
};

using ResultSummary = std::vector<SummarySection>;

// Returns a table with the columns `key_column` and "images".
inline Table build_image_count_table(const std::string& key_column, const ValueCounts& counts) {
  Table table({key_column, "images"});
  for (const auto& [key, image_count] : counts) table.add_row({key, std::to_string(image_count)});
  return table;
}

}  // namespace cxrsev
