#include "cxrsev/report/render/document.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "cxrsev/formats/tables/manifest.hpp"

namespace cxrsev {

ReportCell create_text_cell(const std::string& text) { return {.display_text = text, .csv_value = text}; }

ReportCell create_label_cell(const std::string& label) {
  return {.display_text = format_display_label(label), .csv_value = label};
}

ReportCell create_number_cell(double value, int decimals) {
  if (!std::isfinite(value)) return {.display_text = "undefined", .is_number = true};
  std::string text = fmt::format("{:.{}f}", value, decimals);
  // Insert thousands separators from right to left.
  for (size_t separator_index = std::min(text.find('.'), text.size()); separator_index > (value < 0 ? 4U : 3U);)
    text.insert(separator_index -= 3, ",");
  return {.display_text = text, .csv_value = format_number(value), .is_number = true};
}

ReportCell create_count_cell(size_t count) {
  ReportCell cell = create_number_cell(static_cast<double>(count), 0);
  cell.csv_value = std::to_string(count);
  return cell;
}

ReportCell create_estimate_cell(const Estimate& estimate) {
  ReportCell cell = create_number_cell(estimate.value, 3);
  if (!std::isnan(estimate.value) && !std::isnan(estimate.interval.low)) cell.interval = estimate.interval;
  return cell;
}

ReportCell create_metric_cell(const std::vector<Estimate>& estimates, std::string_view name) {
  const Estimate* estimate = find_estimate(estimates, name);
  return estimate != nullptr ? create_estimate_cell(*estimate) : ReportCell();
}

std::string format_display_label(const std::string& label) {
  const Strings short_names{"normal", "mild", "moderate", "severe"};
  const auto grade = find_index(graded_labels, label);
  return grade ? short_names[*grade] : label;
}

ReportColumn create_report_column(const std::string& key) {
  static const std::map<std::string, std::string> heading_by_key{{"auroc", "AUROC"},
                                                                 {"auprc", "AUPRC"},
                                                                 {"ppv", "PPV"},
                                                                 {"npv", "NPV"},
                                                                 {"ece", "ECE"},
                                                                 {"f1", "F1"},
                                                                 {"macro_f1", "Macro-F1"},
                                                                 {"gflops", "GFLOPs"},
                                                                 {"iqr", "IQR"},
                                                                 {"mae", "MAE"},
                                                                 {"rmse", "RMSE"},
                                                                 {"ause", "AUSE"},
                                                                 {"aurg", "AURG"},
                                                                 {"under_triage", "Under-triage"},
                                                                 {"over_triage", "Over-triage"},
                                                                 {"train.lr", "Learning rate"},
                                                                 {"model.name", "Backbone"},
                                                                 {"kept_epoch", "Best epoch"},
                                                                 {"kept_val_mae", "Best-epoch validation MAE"},
                                                                 {"kept_val_dice", "Best-epoch validation Dice"},
                                                                 {"share_inside", "Fraction inside"},
                                                                 {"uncertain_share", "Uncertain fraction"},
                                                                 {"share_above_half", "Fraction above 0.5"},
                                                                 {"deviation", "Standard deviation"},
                                                                 {"as_given", "Uncalibrated"},
                                                                 {"val_alone", "Member validation metric"},
                                                                 {"val_together", "Ensemble validation metric"},
                                                                 {"weights_chosen_on", "Weights selected on"},
                                                                 {"by", "Attribute"},
                                                                 {"figure", "Statistic"}};
  if (heading_by_key.contains(key)) return {key, heading_by_key.at(key)};
  Strings words = split_text(key.substr(key.find('.') + 1), '_');
  std::ranges::replace(words, "val", "validation");
  std::ranges::replace(words, "train", "training");
  std::ranges::replace(words, "max", "highest");
  std::ranges::replace(words, "min", "lowest");
  std::ranges::replace(words, "mae", "MAE");
  std::ranges::replace(words, "dice", "Dice");
  std::string heading = join(words, " ");
  if (!heading.empty()) heading[0] = static_cast<char>(std::toupper(heading[0]));
  return {key, heading};
}

void ReportDocument::add_section(ReportSection section) {
  std::erase_if(section.tables, [](const ReportTable& table) { return table.rows.empty(); });
  for (ReportTable& table : section.tables) {
    table.id = allocate_unique_id(table.id, "table");
    for (size_t column = table.columns.size(); column-- > table.key_column_count;) {
      if (!std::ranges::all_of(table.rows, [&](const auto& row) { return row[column].display_text.empty(); })) continue;
      table.columns.erase(table.columns.begin() + static_cast<ptrdiff_t>(column));
      for (auto& row : table.rows) row.erase(row.begin() + static_cast<ptrdiff_t>(column));
    }
  }
  for (ReportFigure& figure : section.figures) figure.id = allocate_unique_id(figure.id, "figure");
  if (!section.paragraphs.empty() || !section.tables.empty() || !section.figures.empty())
    sections_.push_back(std::move(section));
}

std::string ReportDocument::allocate_unique_id(const std::string& requested_id, const char* kind) {
  std::string sanitized_id = to_lower(requested_id.substr(0, 150));
  std::ranges::replace_if(sanitized_id, [](unsigned char c) { return c > 127 || std::isalnum(c) == 0; }, '-');
  std::string id = sanitized_id;
  for (int suffix = 2; contains(used_ids_, kind + id); ++suffix) id = fmt::format("{}-{}", sanitized_id, suffix);
  used_ids_.push_back(kind + id);
  return id;
}

std::map<std::string, double> ReportDocument::collect_numeric_values() const {
  std::map<std::string, double> values;
  const auto add_row = [&](const ReportTable& table, const std::vector<ReportCell>& row) {
    std::string name = table.id;
    for (size_t i = 0; i < table.key_column_count; ++i) name += '/' + row[i].csv_value;
    for (size_t i = table.key_column_count; i < row.size(); ++i) {
      if (row[i].is_number) values[name + '/' + table.columns[i].key] = parse_number(row[i].csv_value).value_or(NAN);
    }
  };
  for (const ReportSection& section : sections_) {
    for (const ReportTable& table : section.tables) {
      for (const auto& row : table.rows) add_row(table, row);
    }
  }
  return values;
}

}  // namespace cxrsev
