// Holds the per-epoch metrics of a run (history.csv), and selects the best epoch.
#pragma once

#include <string>
#include <vector>

#include "cxrsev/formats/tables/table.hpp"

namespace cxrsev {

// Returns true for the losses and errors, which model selection minimizes.
bool is_lower_better(std::string_view metric);

class History {
 public:
  History() = default;
  // Throws an InputError if a cell is neither blank nor a number.
  explicit History(const Table& history_table);
  // Returns the contents of history.csv.
  Table table() const;

  int epoch_count() const { return static_cast<int>(rows_.size()); }
  const Strings& column_names() const { return column_names_; }
  bool has_column(const std::string& column) const { return contains(column_names_, column); }
  // Returns one value per epoch, with NaN where it is undefined. Throws an InputError if the column does not exist.
  std::vector<double> get_column_values(const std::string& column) const;
  // Returns the history truncated to at most `max_epoch_count` epochs.
  History get_first_epochs(int max_epoch_count) const;
  // Appends a row of (column, value) pairs. Every epoch must have the same columns in the same order.
  void add_epoch(const std::vector<std::pair<std::string, double>>& metrics);

  // Returns val_`metric` for each epoch, negated if lower is better, and -infinity where it is undefined.
  std::vector<double> compute_selection_scores(const std::string& metric) const;
  // Returns the first epoch (1-based) with the highest selection score.
  int find_best_epoch(const std::string& metric) const;

 private:
  std::string source_name_ = "the history";  // for error messages
  Strings column_names_;
  std::vector<std::vector<double>> rows_;
};

}  // namespace cxrsev
