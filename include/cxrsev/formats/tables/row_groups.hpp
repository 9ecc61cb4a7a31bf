// Counts, indexes and groups the rows of a column by value.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "cxrsev/core/text.hpp"

namespace cxrsev {

// Maps each non-blank value to its number of occurrences.
using ValueCounts = std::map<std::string, size_t>;
ValueCounts count_values(const Strings& cells);

// Maps each value to the index of its first row. The keys are views into `cells`.
std::unordered_map<std::string_view, size_t> build_row_index(const Strings& cells);

// Holds a group index for each row. Equal values form one group, numbered in order of first appearance. Each blank cell
// is a separate group.
struct RowGroups {
  size_t group_count = 0;
  std::vector<size_t> group_indices;
};
RowGroups group_rows(const Strings& cells);

}  // namespace cxrsev
