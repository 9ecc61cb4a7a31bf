#include "cxrsev/formats/tables/predictions.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "cxrsev/core/error.hpp"
#include "cxrsev/formats/tables/labels.hpp"
#include "cxrsev/formats/tables/manifest.hpp"

namespace cxrsev {

std::vector<double> Probabilities::get_column(size_t class_index) const {
  std::vector<double> column(get_row_count());
  for (size_t i = 0; i < column.size(); ++i) column[i] = get_row(i)[class_index];
  return column;
}

std::vector<int> Probabilities::argmax() const {
  std::vector<int> class_indices(get_row_count());
  for (size_t i = 0; i < class_indices.size(); ++i) {
    const std::span<const double> row = get_row(i);
    class_indices[i] = static_cast<int>(std::ranges::max_element(row) - row.begin());
  }
  return class_indices;
}

Table build_predictions_table(const Table& images, const Strings& classes, const Probabilities& probabilities) {
  Table table;
  table.set_column(columns::id, images.get_column(columns::id));
  table.set_column(columns::label, images.get_column_or_blank(columns::label));
  for (size_t i = 0; i < classes.size(); ++i)
    table.set_column("p_" + classes[i], format_output_cells(probabilities.get_column(i)));
  Strings decisions;
  for (const int class_index : probabilities.argmax()) decisions.push_back(classes[class_index]);
  table.set_column(columns::decision, std::move(decisions));
  copy_passthrough_columns(images, table);
  return table;
}

Strings list_probability_classes(const Table& predictions) {
  Strings classes;
  for (const std::string& name : predictions.column_names()) {
    if (is_probability_column(name)) classes.push_back(name.substr(2));
  }
  move_normal_label_first(classes);
  return classes;
}

Probabilities read_probabilities(const Table& predictions, const Strings& classes) {
  Probabilities probabilities{.class_count = classes.size(),
                              .values = std::vector<double>(predictions.size() * classes.size())};
  for (size_t i = 0; i < classes.size(); ++i) {
    const std::vector<double> column = read_probability_column(predictions, "p_" + classes[i]);
    for (size_t row = 0; row < column.size(); ++row) probabilities.values[row * classes.size() + i] = column[row];
  }
  // The tolerance allows each probability to be rounded to two decimals.
  const double tolerance = 0.0051 * static_cast<double>(classes.size());
  ValidationErrors errors;
  for (size_t row = 0; row < probabilities.get_row_count(); ++row) {
    const double sum = std::reduce(probabilities.get_row(row).begin(), probabilities.get_row(row).end());
    if (std::abs(sum - 1) > tolerance) {
      errors.add("{}: the p_CLASS columns sum to {:.4g}, expected 1", predictions.format_location(row), sum);
    }
  }
  errors.throw_if_any();
  return probabilities;
}

std::vector<double> read_probability_column(const Table& table, const std::string& column) {
  const OptionalNumbers numbers = table.parse_numeric_column(column);
  const Strings& ids = table.get_column(columns::id);
  std::vector<double> values(numbers.size());
  ValidationErrors errors;
  for (size_t row = 0; row < numbers.size(); ++row) {
    values[row] = numbers[row].value_or(-1);
    if (values[row] < 0 || values[row] > 1) {
      errors.add("{}: {} of '{}' is {}, but must be a probability from 0 to 1", table.format_location(row), column,
                 ids[row], numbers[row] ? format_number(values[row]) : "missing");
    }
  }
  errors.throw_if_any();
  return values;
}

Strings format_output_cells(const std::vector<double>& values) {
  Strings cells;
  cells.reserve(values.size());
  for (const double value : values) cells.push_back(fmt::format("{:.9g}", value));
  return cells;
}

std::string resolve_positive_class(const Strings& classes, const std::string& requested_class) {
  if (!requested_class.empty() && (classes.size() != 2 || !contains(classes, requested_class))) {
    throw InputError("the positive class '{}' must be one of exactly two classes, but the classes are: {}",
                     requested_class, join(classes));
  }
  if (!requested_class.empty() || classes.size() != 2) return requested_class;
  if (to_lower(classes[0]) == normal_label) return classes[1];
  return to_lower(classes[1]) == normal_label ? classes[0] : "";
}

}  // namespace cxrsev
