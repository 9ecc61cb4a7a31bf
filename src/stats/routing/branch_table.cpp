#include "cxrsev/stats/branch_table.hpp"

#include "cxrsev/formats/tables/labels.hpp"
#include "cxrsev/formats/tables/predictions.hpp"
#include "cxrsev/stats/distribution.hpp"

namespace cxrsev {

std::vector<TierValues> read_branch_probabilities(const Table& table) {
  std::vector<TierValues> rows(table.size());
  for (size_t branch = 0; branch < branch_columns.size(); ++branch) {
    const std::vector<double> column = read_probability_column(table, branch_columns[branch]);
    for (size_t row = 0; row < rows.size(); ++row) rows[row][branch] = column[row];
  }
  return rows;
}

std::map<std::string, std::vector<double>> group_branch_probabilities_by_label(const Table& table, size_t branch) {
  const Strings& labels = table.get_column(columns::label);
  const std::vector<double> probabilities = read_probability_column(table, branch_columns[branch]);
  std::map<std::string, std::vector<double>> probabilities_by_label;
  for (size_t row = 0; row < probabilities.size(); ++row)
    probabilities_by_label[labels[row]].push_back(probabilities[row]);
  return probabilities_by_label;
}

Table build_branch_response_table(const Table& probabilities, const std::string& split) {
  Table table({"model", "label", "count", "mean", "median", "q1", "q3", "iqr", "share_above_half", "split"});
  for (size_t branch = 0; branch < branch_columns.size(); ++branch) {
    auto probabilities_by_label = group_branch_probabilities_by_label(probabilities, branch);
    for (const std::string& label : list_distinct_labels(probabilities.get_column(columns::label))) {
      const auto [count, mean, median, lower_quartile, upper_quartile, fraction_above_half] =
          summarize_branch_response(probabilities_by_label[label]);
      Strings cells{std::to_string(branch + 1), label, std::to_string(count)};
      for (const double value :
           {mean, median, lower_quartile, upper_quartile, upper_quartile - lower_quartile, fraction_above_half})
        cells.push_back(format_number(value));
      cells.push_back(split);
      table.add_row(std::move(cells));
    }
  }
  return table;
}

}  // namespace cxrsev
