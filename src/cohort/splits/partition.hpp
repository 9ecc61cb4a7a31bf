// Assigns indivisible groups of rows (patients) to parts (splits or folds) of given relative sizes, stratified by
// label.
#pragma once

#include "cxrsev/formats/tables/table.hpp"

namespace cxrsev {

struct Partition {
  std::vector<size_t> part_indices;  // for each group
  std::vector<double> part_sizes;    // the row count of each part
};

// Assigns each group to a part; `weights` are the parts' relative sizes. `groups` must be sorted by descending size.
// Size takes priority over stratification if a part would miss its target by over 3 rows and 20%, or, with `equalize`,
// if parts of equal weight would differ by more than the largest group. No part with a positive weight is empty unless
// there are too few groups.
Partition partition_groups(const std::vector<RowIndices>& groups, const Strings& labels,
                           const std::vector<double>& weights, bool equalize);

}  // namespace cxrsev
