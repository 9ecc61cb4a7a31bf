#include "table_cells.hpp"

#include <algorithm>
#include <cmath>

namespace cxrsev {

std::vector<ReportColumn> create_report_columns(const Strings& keys) {
  std::vector<ReportColumn> columns;
  std::ranges::transform(keys, std::back_inserter(columns), create_report_column);
  return columns;
}

void add_metric_row(ReportTable& table, std::vector<ReportCell> cells, const std::vector<Estimate>& estimates) {
  while (cells.size() < table.columns.size())
    cells.push_back(create_metric_cell(estimates, table.columns[cells.size()].key));
  table.rows.push_back(std::move(cells));
}

ReportCell create_cell_from_table(const Table& source_table, const std::string& key, size_t row) {
  const std::string& text = source_table.get_column(key)[row];
  const auto value = parse_number(text);
  if (!value) return create_text_cell(text);
  // A key with a dot is a config setting, whose value is not rounded.
  if (key.find('.') != std::string::npos) return {.display_text = text, .csv_value = text, .is_number = true};
  return create_number_cell(*value, contains({"trial", "count", "epochs", "best_epoch", "seconds"}, key) ? 0 : 3);
}

ReportCell create_p_value_cell(double p_value) {
  ReportCell cell = std::isnan(p_value) ? ReportCell() : create_number_cell(p_value, 3);
  if (p_value < 0.001) cell.display_text = "< 0.001";
  return cell;
}

std::vector<ReportColumn> create_baseline_columns() {
  return {{"view", "View alone"},
          {"sex", "Sex alone"},
          {"age", "Age alone"},
          {"format", "File format alone"},
          {"majority", "Majority-class accuracy"}};
}

std::vector<ReportCell> create_baseline_cells(const std::vector<Shortcut>& shortcuts) {
  std::vector<ReportCell> cells;
  for (const ReportColumn& column : create_baseline_columns()) {
    const auto shortcut = std::ranges::find(shortcuts, column.key, &Shortcut::attribute);
    if (shortcut == shortcuts.end()) {
      cells.emplace_back();
    } else {
      cells.push_back(
          create_estimate_cell(column.key == "majority" ? shortcut->accuracy : shortcut->balanced_accuracy));
    }
  }
  return cells;
}

}  // namespace cxrsev
