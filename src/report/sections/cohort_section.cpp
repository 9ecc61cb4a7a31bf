// Builds the Cohort section: annotation statistics, label counts, patient overlap and shortcut baselines.
#include <algorithm>
#include <cmath>

#include "cxrsev/formats/tables/boxes.hpp"
#include "cxrsev/formats/tables/manifest.hpp"
#include "cxrsev/stats/distribution.hpp"
#include "report/render/figures/cohort_figures.hpp"
#include "report/render/table_cells.hpp"
#include "section.hpp"

namespace cxrsev {
namespace {

ReportTable build_annotation_summary_table(const ResultsDirectory& results) {
  ReportTable table{"annotations", "Annotation statistics. Areas are in pixels, scaled to a 1,024 x 1,024 image.",
                    create_report_columns({"figure", "value"})};
  // The largest manifest with an area column is the unfiltered manifest.
  const Table& manifest = *std::ranges::max_element(results.manifests, {}, [](const Table& candidate) {
    return candidate.has_column(columns::area) ? candidate.size() : 0;
  });
  const std::vector<double> areas = group_areas_by_category(manifest, Strings(manifest.size()))[""];
  if (areas.empty()) return table;
  const auto add_row = [&](const char* key, const char* display_text, ReportCell value) {
    table.rows.push_back({{display_text, key}, std::move(value)});
  };
  size_t box_count = 0;
  size_t max_box_count = 0;
  for (const auto& image_boxes : read_boxes(manifest)) {
    box_count += image_boxes.size();
    max_box_count = std::max(max_box_count, image_boxes.size());
  }
  add_row("images", "Images", create_count_cell(manifest.size()));
  add_row("positives", "Images with boxes", create_count_cell(areas.size()));
  add_row("negatives", "Images without boxes", create_count_cell(manifest.size() - areas.size()));
  if (box_count > 0) {
    add_row("boxes", "Boxes", create_count_cell(box_count));
    add_row("boxes_per_positive", "Boxes per positive image",
            create_number_cell(static_cast<double>(box_count) / static_cast<double>(areas.size()), 2));
    add_row("most_boxes", "Maximum boxes per image", create_count_cell(max_box_count));
  }
  add_row("smallest_area", "Smallest area", create_number_cell(areas.front(), 0));
  add_row("median_area", "Median area", create_number_cell(quantile(areas, 0.5), 1));
  add_row("largest_area", "Largest area", create_number_cell(areas.back(), 0));
  if (results.tier_thresholds.size() == 2) {
    add_row("moderate_from", "Minimum area of the moderate tier", create_number_cell(results.tier_thresholds[0], 0));
    add_row("severe_from", "Minimum area of the severe tier", create_number_cell(results.tier_thresholds[1], 0));
  }
  return table;
}

ReportTable build_label_count_table(const Table& manifest) {
  // A report column that counts the images whose `manifest_column` equals `value`.
  struct CountColumn {
    ReportColumn column;
    const char* manifest_column;
    const char* value;
  };
  const std::vector<CountColumn> count_columns{{create_report_column("train"), columns::split, "train"},
                                               {create_report_column("val"), columns::split, "val"},
                                               {create_report_column("test"), columns::split, "test"},
                                               {create_report_column("female"), columns::sex, "F"},
                                               {create_report_column("male"), columns::sex, "M"},
                                               {{"ap", "AP view"}, columns::view, "AP"},
                                               {{"pa", "PA view"}, columns::view, "PA"}};
  ReportTable table{
      "cohort", "Image counts by label.", {create_report_column("label"), create_report_column("images")}};
  for (const CountColumn& count_column : count_columns) table.columns.push_back(count_column.column);
  const Strings& labels = manifest.get_column(columns::label);
  std::map<std::string, RowIndices> rows_by_label;
  for (size_t row = 0; row < labels.size(); ++row) rows_by_label[labels[row]].push_back(row);
  for (const std::string& label : list_distinct_labels(labels)) {
    const Table rows = manifest.select_rows(rows_by_label[label]);
    table.rows.push_back({create_label_cell(label), create_count_cell(rows.size())});
    for (const auto& [column, manifest_column, value] : count_columns) {
      table.rows.back().push_back(rows.has_column(manifest_column)
                                      ? create_count_cell(std::ranges::count(rows.get_column(manifest_column), value))
                                      : ReportCell());
    }
  }
  return table;
}

ReportTable build_patient_overlap_table(const Table& manifest, const ManifestAudit& audit) {
  ReportTable table{"patients", "Patients shared between splits.", create_report_columns({"figure", "value"})};
  if (std::isnan(audit.test_patient_overlap_fraction)) return table;
  table.rows = {
      {{"Patients", "patients"}, create_count_cell(count_values(manifest.get_column(columns::patient)).size())},
      {{"Fraction of test images whose patient is in training", "test_sharing_patient_with_train"},
       create_number_cell(audit.test_patient_overlap_fraction, 3)}};
  return table;
}

ReportTable build_shortcut_baseline_table(const std::vector<TaskShortcuts>& tasks) {
  ReportTable table{"shortcuts",
                    "Balanced accuracy of predicting the label from a single attribute. If there is a training split, "
                    "each baseline is fitted on it and evaluated on the other splits. The last column is the accuracy "
                    "of always predicting the majority class.",
                    {create_report_column("task"), create_report_column("images"), create_report_column("chance")}};
  std::ranges::copy(create_baseline_columns(), std::back_inserter(table.columns));
  for (const auto& [task, image_count, shortcuts] : tasks) {
    if (shortcuts.empty()) continue;
    const size_t label_offset = task.rfind(' ') + 1;
    table.rows.push_back({{task.substr(0, label_offset) + format_display_label(task.substr(label_offset)), task},
                          create_count_cell(image_count),
                          create_number_cell(shortcuts.front().chance_level, 3)});
    std::ranges::copy(create_baseline_cells(shortcuts), std::back_inserter(table.rows.back()));
  }
  return table;
}

// Radiographs are embedded only on request, except for the demo's synthetic phantoms.
bool should_show_gallery(const ReportData& data) {
  if (data.options.include_images) return true;
  const auto is_phantom = [](const fs::path& file) {
    return file.parent_path().parent_path().filename() == "synthetic-data";
  };
  return !data.options.exclude_images && data.results.is_synthetic &&
         std::ranges::all_of(data.results.manifests.front().get_column_or_blank(columns::path), is_phantom);
}

}  // namespace

// NOLINTNEXTLINE(misc-use-internal-linkage): registry.cpp declares it
void add_cohort_section(const ReportData& data, ReportDocument& document) {
  if (!data.audit) return;
  const Table& manifest = data.results.manifests.front();
  ReportSection section{.title = "Cohort",
                        .tables = {build_annotation_summary_table(data.results), build_label_count_table(manifest),
                                   build_patient_overlap_table(manifest, *data.audit),
                                   build_shortcut_baseline_table(data.audit->shortcuts)},
                        .figures = build_cohort_figures(manifest, data.results.tier_thresholds)};
  if (const auto gallery = should_show_gallery(data) ? try_build_gallery_figure(manifest) : std::nullopt)
    section.figures.push_back(*gallery);
  document.add_section(std::move(section));
}

}  // namespace cxrsev
