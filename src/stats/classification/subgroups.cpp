// Implements the subgroup analysis that classification_metrics.hpp declares.
#include <algorithm>
#include <map>

#include "cxrsev/formats/tables/labels.hpp"
#include "cxrsev/stats/classification_metrics.hpp"

namespace cxrsev {
namespace {

std::string get_age_group(double years) {
  if (years < 18) return "0-17";
  if (years < 40) return "18-39";
  if (years < 60) return "40-59";
  return years < 80 ? "60-79" : "80+";
}

}  // namespace

Strings read_categorical_column(const Table& table, const std::string& column) {
  Strings cells;
  if (column == columns::age) {
    for (const auto& years : table.parse_numeric_column(column)) cells.push_back(years ? get_age_group(*years) : "");
  } else {
    cells = table.get_column(column);
  }
  std::ranges::replace(cells, "", "unknown");
  return cells;
}

std::vector<SubgroupMetrics> compute_subgroup_metrics(const Predictions& predictions, BootstrapOptions options) {
  options.resample_count = options.get_resample_count(predictions.table.size());
  const Strings patients = predictions.get_patient_ids();
  std::vector<SubgroupMetrics> subgroups;
  for (const char* column : {columns::sex, columns::age, columns::view, rsna_class_column}) {
    if (!predictions.table.has_column(column)) continue;
    const Strings categories = read_categorical_column(predictions.table, column);
    std::map<std::string, RowIndices> rows_by_category;
    for (size_t row = 0; row < categories.size(); ++row) rows_by_category[categories[row]].push_back(row);
    if (rows_by_category.size() == 1 && rows_by_category.contains("unknown")) continue;
    for (const auto& [value, rows] : rows_by_category) {
      Strings subgroup_patients;
      for (const size_t row : rows) subgroup_patients.push_back(patients[row]);
      subgroups.push_back(
          {column, value,
           compute_classification_metrics(predictions.cases.select_rows(rows), subgroup_patients, options)});
    }
  }
  return subgroups;
}

}  // namespace cxrsev
