// Declares the format-independent document model: sections of text, tables and figures.
#pragma once

#include <map>

#include "cxrsev/stats/intervals.hpp"

namespace cxrsev {

struct ReportCell {
  std::string display_text;
  std::string csv_value;  // full precision; in a key column, also the ROW of TABLE/ROW/COLUMN
  bool is_number = false;
  std::optional<Interval> interval;
};

ReportCell create_text_cell(const std::string& text);
// Displays a tier label by its short name, and keeps the full label as the CSV value.
ReportCell create_label_cell(const std::string& label);
// Displays a non-finite value as "undefined".
ReportCell create_number_cell(double value, int decimals);
ReportCell create_count_cell(size_t count);
ReportCell create_estimate_cell(const Estimate& estimate);
// Returns the cell of the estimate called `name`, or an empty cell if `estimates` has none.
ReportCell create_metric_cell(const std::vector<Estimate>& estimates, std::string_view name);
// Returns "mild", "moderate" or "severe" for a tier label, and any other label unchanged.
std::string format_display_label(const std::string& label);

struct ReportColumn {
  std::string key;  // the CSV header, and the COLUMN of TABLE/ROW/COLUMN
  std::string heading;
};

// Returns a column whose heading is derived from `key`, such as "Validation MAE" for "val_mae".
ReportColumn create_report_column(const std::string& key);

struct ReportTable {
  std::string id;
  std::string caption;
  std::vector<ReportColumn> columns;
  size_t key_column_count = 1;  // the number of leading columns that identify a row
  std::vector<std::vector<ReportCell>> rows;
};

struct ReportFigure {
  std::string id;
  std::string caption;
  std::string svg;
};

struct ReportSection {
  std::string title;
  Strings paragraphs;
  std::vector<ReportTable> tables;
  std::vector<ReportFigure> figures;
};

class ReportDocument {
 public:
  // Appends `section` unless it is empty. Removes its empty tables and columns, and converts each table and figure id
  // to a unique file name.
  void add_section(ReportSection section);
  const std::vector<ReportSection>& sections() const { return sections_; }

  // Returns the value of every numeric cell by TABLE/ROW/COLUMN. An undefined value is NaN.
  std::map<std::string, double> collect_numeric_values() const;

 private:
  std::string allocate_unique_id(const std::string& requested_id, const char* kind);

  std::vector<ReportSection> sections_;
  Strings used_ids_;
};

}  // namespace cxrsev
