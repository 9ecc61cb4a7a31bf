#include "cxrsev/formats/artifacts/history.hpp"

#include <algorithm>
#include <cmath>

#include "cxrsev/core/error.hpp"

namespace cxrsev {

bool is_lower_better(std::string_view metric) { return metric.ends_with("loss") || contains({"mae", "rmse"}, metric); }

History::History(const Table& history_table)
    : column_names_(history_table.column_names()), rows_(history_table.size()) {
  if (!history_table.file().empty()) source_name_ = history_table.file();
  for (const std::string& column : column_names_) {
    const OptionalNumbers values = history_table.parse_numeric_column(column);
    for (size_t row = 0; row < values.size(); ++row) rows_[row].push_back(values[row].value_or(NAN));
  }
}

Table History::table() const {
  Table history_table(column_names_);
  for (const std::vector<double>& row : rows_) {
    Strings cells;
    for (const double value : row) cells.push_back(format_number(value));
    history_table.add_row(std::move(cells));
  }
  return history_table;
}

std::vector<double> History::get_column_values(const std::string& column) const {
  const auto column_index = find_index(column_names_, column);
  if (!column_index) throw InputError("{} has no '{}' column", source_name_, column);
  std::vector<double> values;
  for (const std::vector<double>& row : rows_) values.push_back(row[*column_index]);
  return values;
}

History History::get_first_epochs(int max_epoch_count) const {
  History truncated_history = *this;
  truncated_history.rows_.resize(std::min(max_epoch_count, epoch_count()));
  return truncated_history;
}

void History::add_epoch(const std::vector<std::pair<std::string, double>>& metrics) {
  Strings names{"epoch"};
  std::vector<double> row{epoch_count() + 1.0};
  for (const auto& [name, value] : metrics) {
    names.push_back(name);
    row.push_back(value);
  }
  if (rows_.empty()) column_names_ = std::move(names);
  if (row.size() != column_names_.size())
    throw Failure("epoch {} has {} columns, but {} has {}", row.front(), row.size(), source_name_,
                  column_names_.size());
  rows_.push_back(std::move(row));
}

std::vector<double> History::compute_selection_scores(const std::string& metric) const {
  std::vector<double> scores = get_column_values("val_" + metric);
  for (double& score : scores) {
    if (is_lower_better(metric)) score = -score;
    if (std::isnan(score)) score = -HUGE_VAL;
  }
  return scores;
}

int History::find_best_epoch(const std::string& metric) const {
  const std::vector<double> scores = compute_selection_scores(metric);
  return 1 + static_cast<int>(std::ranges::max_element(scores) - scores.begin());
}

}  // namespace cxrsev
