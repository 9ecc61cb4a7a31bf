// Builds the Cross-inference section: the probabilities that each branch model assigns to images of each label.
#include <fmt/format.h>

#include <algorithm>

#include "cxrsev/formats/tables/manifest.hpp"
#include "cxrsev/stats/branch_table.hpp"
#include "report/render/figures/plots.hpp"
#include "report/render/table_cells.hpp"
#include "section.hpp"

namespace cxrsev {
namespace {

ReportTable build_branch_response_report_table(const StoredBranchProbabilities& source, const std::string& split) {
  const Table responses = build_branch_response_table(source.probabilities, split);
  ReportTable table{"responses-" + source.name,
                    fmt::format("Each branch's probabilities for each true label, on the {} split.", split),
                    create_report_columns({"branch", "label", "count", "mean", "median", "iqr", "share_above_half"}),
                    /*key_column_count=*/2};
  for (size_t row = 0; row < responses.size(); ++row) {
    const std::string& branch = responses.get_column("model")[row];
    std::vector cells{ReportCell{format_display_label(graded_labels[std::stoi(branch)]), branch},
                      create_label_cell(responses.get_column(columns::label)[row])};
    while (cells.size() < table.columns.size())
      cells.push_back(create_cell_from_table(responses, table.columns[cells.size()].key, row));
    table.rows.push_back(cells);
  }
  return table;
}

ReportFigure build_branch_violin_figure(const StoredBranchProbabilities& source, const std::string& split) {
  const Strings labels = list_distinct_labels(source.probabilities.get_column(columns::label));
  Chart chart(Axis::create_categorical("True label", labels),
              Axis::create_unit_interval("Probability of the branch's tier"));
  for (size_t branch = 0; branch < branch_columns.size(); ++branch) {
    auto probabilities_by_label = group_branch_probabilities_by_label(source.probabilities, branch);
    for (size_t i = 0; i < labels.size(); ++i) {
      std::ranges::sort(probabilities_by_label[labels[i]]);
      draw_violin(chart, {format_display_label(tier_labels[branch]) + " branch", branch + 1},
                  probabilities_by_label[labels[i]], static_cast<double>(i) + 0.29 * (static_cast<double>(branch) - 1),
                  0.13);
    }
  }
  return chart.render_figure(
      "responses-" + source.name,
      fmt::format(
          "Each branch's probabilities on the {} split: density, with the median as a dot and the quartiles as a line.",
          split));
}

}  // namespace

// NOLINTNEXTLINE(misc-use-internal-linkage): registry.cpp declares it
void add_cross_inference_section(const ReportData& data, ReportDocument& document) {
  ReportSection section{.title = "Cross-inference"};
  for (const StoredBranchProbabilities& source : data.results.branch_probabilities) {
    const std::string split = get_split_name(source.probabilities);
    section.tables.push_back(build_branch_response_report_table(source, split));
    section.figures.push_back(build_branch_violin_figure(source, split));
  }
  document.add_section(std::move(section));
}

}  // namespace cxrsev
