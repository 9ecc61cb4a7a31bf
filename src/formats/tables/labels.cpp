#include "cxrsev/formats/tables/labels.hpp"

#include <algorithm>

#include "cxrsev/formats/tables/row_groups.hpp"

namespace cxrsev {

void move_normal_label_first(Strings& labels) {
  std::ranges::stable_partition(labels, [](const std::string& label) { return to_lower(label) == normal_label; });
}

Strings list_distinct_labels(const Strings& cells) {
  Strings labels;
  for (const auto& [label, count] : count_values(cells)) labels.push_back(label);
  move_normal_label_first(labels);
  return labels;
}

}  // namespace cxrsev
