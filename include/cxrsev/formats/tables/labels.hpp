// Defines the standard class labels and their order.
#pragma once

#include <array>
#include <string>

#include "cxrsev/core/text.hpp"

namespace cxrsev {

inline const std::string normal_label = "normal";
inline const std::array<std::string, 3> tier_labels{"severity_1_low_mild", "severity_2_moderate", "severity_3_severe"};
inline const Strings graded_labels{normal_label, tier_labels[0], tier_labels[1], tier_labels[2]};
inline const std::string uncertain_label = "uncertain";
// This column preserves the original RSNA class when `not_normal` images are labeled as normal.
constexpr const char* rsna_class_column = "rsna_class";

// The class count is limited because each row of history.csv stores a full confusion matrix.
constexpr size_t max_trained_class_count = 24;

void move_normal_label_first(Strings& labels);
// Returns the distinct non-blank labels, sorted, except that `normal` is first.
Strings list_distinct_labels(const Strings& cells);

}  // namespace cxrsev
