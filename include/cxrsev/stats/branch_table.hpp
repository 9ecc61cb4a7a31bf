// Reads and summarizes the table that cross-infer writes, which holds the three branch probabilities of each image.
#pragma once

#include <map>

#include "cxrsev/formats/tables/table.hpp"
#include "cxrsev/stats/routing.hpp"

namespace cxrsev {

inline const Strings branch_columns{"p1", "p2", "p3"};

std::vector<TierValues> read_branch_probabilities(const Table& table);
// Returns the probabilities of the branch with index `branch`, grouped by label.
std::map<std::string, std::vector<double>> group_branch_probabilities_by_label(const Table& table, size_t branch);
// Returns a table of summary statistics with one row per branch and label.
Table build_branch_response_table(const Table& probabilities, const std::string& split);

}  // namespace cxrsev
