// Detects shortcuts: metadata attributes that predict an image's label without its pixels.
#pragma once

#include "cxrsev/stats/intervals.hpp"

namespace cxrsev {

struct Shortcut {
  std::string attribute;  // view, sex, age, format, or `majority` for the majority-class baseline
  Estimate accuracy;
  Estimate balanced_accuracy;
  double chance_level = 0;  // the expected balanced accuracy of a random classifier

  bool is_predictive_of_label() const { return balanced_accuracy.interval.low > chance_level + 0.05; }
};

// For each attribute, maps each value to the class in which it has the highest relative frequency in `train_table`, and
// evaluates that classifier on `evaluation_table`. The `label` columns must hold class names. Returns an empty list
// unless both tables have at least two classes.
std::vector<Shortcut> find_shortcuts(const Table& train_table, const Table& evaluation_table,
                                     const BootstrapOptions& options);

struct TaskShortcuts {
  std::string task;  // "all labels", "normal against LABEL" or "normal against the rest"
  size_t image_count = 0;
  std::vector<Shortcut> shortcuts;
};

// Fits on the train split and evaluates on the other splits. If either is empty, uses all rows for both.
std::vector<TaskShortcuts> audit_shortcuts(const Table& manifest, const BootstrapOptions& options);

}  // namespace cxrsev
