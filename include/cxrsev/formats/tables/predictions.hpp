// Builds and reads the predictions table, which holds a classifier's output for each image, from any framework.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "cxrsev/formats/tables/table.hpp"

namespace cxrsev {

// Holds a row-major matrix of shape [row_count, class_count].
struct Probabilities {
  size_t class_count = 0;
  std::vector<double> values;

  size_t get_row_count() const { return class_count == 0 ? 0 : values.size() / class_count; }
  std::span<const double> get_row(size_t row_index) const {
    return std::span(values).subspan(row_index * class_count, class_count);
  }
  std::vector<double> get_column(size_t class_index) const;
  // Returns the index of each row's most probable class. Ties resolve to the lowest index.
  std::vector<int> argmax() const;
};

// Returns the columns `id`, `label` (blank if `images` has none), `p_CLASS` for each class, `decision`, and the
// passthrough columns.
Table build_predictions_table(const Table& images, const Strings& classes, const Probabilities& probabilities);

// Returns the classes that have a `p_CLASS` column, in column order except that `normal` is first.
Strings list_probability_classes(const Table& predictions);
// Throws an InputError unless each row sums to 1, within rounding error.
Probabilities read_probabilities(const Table& predictions, const Strings& classes);

// Throws an InputError if a cell is missing or outside [0, 1].
std::vector<double> read_probability_column(const Table& table, const std::string& column);
// Formats each value with 9 significant digits, which round-trips a float32.
Strings format_output_cells(const std::vector<double>& values);

// Returns `requested_class` if it is set, else the one of two classes that is not `normal`, else an empty string.
// Throws an InputError if `requested_class` is set and is not one of exactly two classes.
std::string resolve_positive_class(const Strings& classes, const std::string& requested_class);

}  // namespace cxrsev
