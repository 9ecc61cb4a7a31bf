// Builds the Ensembles section: member weights, and the optimistic bias of selecting them on the test split.
#include <fmt/ranges.h>

#include "report/render/table_cells.hpp"
#include "section.hpp"

namespace cxrsev {

// NOLINTNEXTLINE(misc-use-internal-linkage): registry.cpp declares it
void add_ensembles_section(const ReportData& data, ReportDocument& document) {
  ReportTable member_table{
      "ensembles", "Each ensemble's members and weights, selected on the validation split.",
      create_report_columns({"ensemble", "member", "backbone", "weight", "metric", "val_alone", "val_together"}),
      /*key_column_count=*/2};
  ReportTable optimism_table{
      "optimism",
      "The optimistic bias in an ensemble's test metric if its weights were selected on the test split. Only the row "
      "selected on validation is a valid result.",
      create_report_columns({"ensemble", "weights_chosen_on", "weights", "metric", "test", "optimism"}),
      /*key_column_count=*/2};
  for (const StoredEnsemble& ensemble : data.results.ensembles) {
    const ReportCell name_cell = create_text_cell(ensemble.name);
    const ReportCell metric_cell = create_text_cell(create_report_column(ensemble.metric_name).heading);
    size_t member_number = 0;
    for (const auto& [architecture, weight, validation_metric] : ensemble.members) {
      member_table.rows.push_back({name_cell, create_count_cell(++member_number), create_text_cell(architecture),
                                   create_number_cell(weight, 2), metric_cell, create_number_cell(validation_metric, 4),
                                   create_number_cell(ensemble.validation_metric, 4)});
    }
    for (const auto& [split, weights, test_metric] : ensemble.weight_selections) {
      optimism_table.rows.push_back(
          {name_cell, create_text_cell(split), create_text_cell(fmt::format("{:.2f}", fmt::join(weights, ", "))),
           metric_cell, create_number_cell(test_metric, 4),
           split == "test" ? create_number_cell(test_metric - ensemble.weight_selections.front().test_metric, 4)
                           : ReportCell()});
    }
  }
  document.add_section({.title = "Ensembles", .tables = {member_table, optimism_table}});
}

}  // namespace cxrsev
