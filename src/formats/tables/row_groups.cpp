#include "cxrsev/formats/tables/row_groups.hpp"

namespace cxrsev {

ValueCounts count_values(const Strings& cells) {
  ValueCounts counts;
  for (const std::string& cell : cells) {
    if (!cell.empty()) ++counts[cell];
  }
  return counts;
}

std::unordered_map<std::string_view, size_t> build_row_index(const Strings& cells) {
  std::unordered_map<std::string_view, size_t> first_row_by_value(cells.size());
  for (size_t row = 0; row < cells.size(); ++row) first_row_by_value.emplace(cells[row], row);
  return first_row_by_value;
}

RowGroups group_rows(const Strings& cells) {
  const auto first_rows = build_row_index(cells);
  RowGroups groups;
  for (size_t row = 0; row < cells.size(); ++row) {
    const size_t first_row = cells[row].empty() ? row : first_rows.at(cells[row]);
    groups.group_indices.push_back(first_row == row ? groups.group_count++ : groups.group_indices[first_row]);
  }
  return groups;
}

}  // namespace cxrsev
