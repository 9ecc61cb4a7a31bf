// Creates the columns, rows and cells that several report tables use.
#pragma once

#include "cxrsev/report/render/document.hpp"
#include "cxrsev/stats/shortcuts.hpp"

namespace cxrsev {

std::vector<ReportColumn> create_report_columns(const Strings& keys);
// Appends a row that starts with `cells`. Each remaining column gets the estimate whose name equals the column's key.
void add_metric_row(ReportTable& table, std::vector<ReportCell> cells, const std::vector<Estimate>& estimates);
// Returns a cell for column `key` of `source_table`. It rounds numbers by column type, and leaves text unchanged.
ReportCell create_cell_from_table(const Table& source_table, const std::string& key, size_t row);

// Returns an empty cell if `p_value` is NaN, which means that no test was run.
ReportCell create_p_value_cell(double p_value);

// These two functions return the columns of the shortcut baselines and the matching cells. The majority-class baseline
// reports accuracy; the others report balanced accuracy.
std::vector<ReportColumn> create_baseline_columns();
std::vector<ReportCell> create_baseline_cells(const std::vector<Shortcut>& shortcuts);

}  // namespace cxrsev
