#include "cxrsev/formats/tables/regression_predictions.hpp"

#include <algorithm>
#include <cmath>

#include "cxrsev/core/error.hpp"
#include "cxrsev/core/log.hpp"
#include "cxrsev/formats/tables/manifest.hpp"
#include "cxrsev/formats/tables/predictions.hpp"

namespace cxrsev {
namespace {

std::vector<double> read_variance_column(const Table& table, const std::string& column) {
  std::vector<double> values = read_required_numbers(table, column);
  if (const auto minimum = std::ranges::min_element(values); *minimum < 0)
    throw InputError("{}: {} is {}, expected a non-negative variance", table.format_location(minimum - values.begin()),
                     column, *minimum);
  return values;
}

}  // namespace

double RegressionEstimates::get_standard_deviation(size_t row) const {
  return aleatoric.empty() ? 1 : std::max(std::sqrt(aleatoric[row] + epistemic[row]), 1e-12);
}

Table build_regression_predictions_table(const Table& images, const std::vector<RegressionEstimates>& estimates) {
  Table table;
  table.set_column(columns::id, images.get_column(columns::id));
  for (const auto& [target, values, aleatoric, epistemic] : estimates) {
    table.set_column(target,
                     images.has_column(target) ? images.parse_numeric_column(target) : OptionalNumbers(images.size()));
    for (const std::string& reader_column : list_reader_columns(images, target))
      table.set_column(reader_column, images.parse_numeric_column(reader_column));
    table.set_column(target + "_pred", format_output_cells(values));
    if (aleatoric.empty()) continue;
    table.set_column(target + "_aleatoric", format_output_cells(aleatoric));
    table.set_column(target + "_epistemic", format_output_cells(epistemic));
  }
  copy_passthrough_columns(images, table);
  return table;
}

Strings list_regression_targets(const Strings& column_names) {
  Strings normalized_names;
  std::ranges::transform(column_names, std::back_inserter(normalized_names), normalize_column_name);
  Strings targets;
  for (const std::string& name : column_names) {
    if (is_probability_column(name) || normalize_column_name(name) == columns::decision) return {};
    if (normalize_column_name(name) != columns::label &&
        contains(normalized_names, normalize_column_name(name + "_pred")))
      targets.push_back(name);
  }
  return targets;
}

RegressionEstimates read_regression_estimates(const Table& predictions, const std::string& target) {
  RegressionEstimates estimates{target, read_required_numbers(predictions, target + "_pred")};
  if (predictions.has_column(target + "_aleatoric") || predictions.has_column(target + "_epistemic")) {
    estimates.aleatoric = read_variance_column(predictions, target + "_aleatoric");
    estimates.epistemic = read_variance_column(predictions, target + "_epistemic");
  }
  return estimates;
}

Strings list_reader_columns(const Table& table, const std::string& target) {
  Strings reader_columns;
  const auto format_next_column = [&] { return fmt::format("{}_reader{}", target, reader_columns.size() + 1); };
  while (table.has_column(format_next_column())) reader_columns.push_back(format_next_column());
  return reader_columns;
}

std::vector<double> read_required_numbers(const Table& table, const std::string& column) {
  std::vector<double> values;
  ValidationErrors errors;
  for (const auto& number : table.parse_numeric_column(column)) {
    if (!number) errors.add("{}: {} is blank", table.format_location(values.size()), column);
    values.push_back(number.value_or(0));
  }
  errors.throw_if_any();
  return values;
}

Table select_rows_with_targets(const Table& table, const Strings& targets) {
  std::vector<OptionalNumbers> target_columns;
  for (const std::string& target : targets) target_columns.push_back(table.parse_numeric_column(target));
  RowIndices complete_rows;
  Strings excluded_ids;
  for (size_t row = 0; row < table.size(); ++row) {
    if (std::ranges::all_of(target_columns, [&](const OptionalNumbers& column) { return column[row].has_value(); })) {
      complete_rows.push_back(row);
    } else {
      excluded_ids.push_back(table.get_column(columns::id)[row]);
    }
  }
  if (complete_rows.empty())
    throw InputError("{}: none of the selected rows has a value for {}", table.file(), join(targets, " and "));
  if (!excluded_ids.empty())
    log_warning("excluded rows whose {} is blank: {}", join(targets, " or "), join_truncated(excluded_ids));
  return table.select_rows(complete_rows);
}

Table build_dice_table(const Table& images, const std::vector<double>& dice_coefficients) {
  Table table;
  table.set_column(columns::id, images.get_column(columns::id));
  table.set_column("dice", format_output_cells(dice_coefficients));
  copy_passthrough_columns(images, table);
  return table;
}

}  // namespace cxrsev
