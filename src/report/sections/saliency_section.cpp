// Builds the Saliency maps section: localization metrics and example overlays from `cxrsev explain`.
#include <fmt/format.h>

#include "cxrsev/cohort/leakage_checker.hpp"
#include "cxrsev/core/error.hpp"
#include "cxrsev/core/log.hpp"
#include "cxrsev/formats/tables/manifest.hpp"
#include "cxrsev/imaging/overlay.hpp"
#include "cxrsev/imaging/writers.hpp"
#include "cxrsev/stats/localization.hpp"
#include "report/render/chart.hpp"
#include "report/render/table_cells.hpp"
#include "section.hpp"

namespace cxrsev {
namespace {

struct SaliencyExamples {
  std::string label;
  Strings data_uris;
};

// Returns thumbnails of the first readable overlays of each label in `table`. A label with none is omitted.
std::vector<SaliencyExamples> load_saliency_examples(const Table& table) {
  constexpr size_t max_examples_per_label = 4;
  const Strings& labels = table.get_column(columns::label);
  const Strings& overlays = table.get_column("overlay");
  std::vector<SaliencyExamples> examples;
  Strings distinct_labels = list_distinct_labels(labels);
  if (distinct_labels.empty()) distinct_labels.emplace_back();
  for (const std::string& label : distinct_labels) {
    Strings data_uris;
    for (size_t row = 0; row < labels.size() && data_uris.size() < max_examples_per_label; ++row) {
      const fs::path file = resolve_parent_directory(table.file()) / "overlays" / fs::path(overlays[row]).filename();
      if (labels[row] != label || overlays[row].empty() || !file_exists(file)) continue;
      try {
        data_uris.push_back(create_thumbnail_data_uri(file, 224));
      } catch (const InputError& error) {
        log_warning("skipping an unreadable overlay: {}", error.what());
      }
    }
    if (!data_uris.empty()) examples.push_back({label.empty() ? "none" : label, data_uris});
  }
  return examples;
}

ReportFigure build_saliency_examples_figure(const std::string& model_name, const std::string& method,
                                            const std::vector<SaliencyExamples>& examples) {
  constexpr double cell_size = 140;
  Strings labels;
  Strings column_labels;
  for (const auto& [label, data_uris] : examples) {
    labels.push_back(label);
    while (column_labels.size() < data_uris.size()) column_labels.push_back(std::to_string(column_labels.size() + 1));
  }
  Chart chart(Axis::create_categorical("Image", column_labels),
              Axis::create_categorical("Label", labels).create_reversed(),
              cell_size * static_cast<double>(column_labels.size()), cell_size * static_cast<double>(labels.size()));
  for (size_t row = 0; row < labels.size(); ++row) {
    const Strings& data_uris = examples[row].data_uris;
    for (size_t column = 0; column < data_uris.size(); ++column) {
      const ChartPoint center{static_cast<double>(column), static_cast<double>(row)};
      chart.draw_image(data_uris[column], {center.x - 0.48, center.y - 0.48}, {center.x + 0.48, center.y + 0.48});
    }
  }
  return chart.render_figure("heat-maps-" + model_name,
                             fmt::format("{}: {} of the first images of each label. Yellow marks the highest saliency; "
                                         "boxes are green and lungs are blue.",
                                         model_name, method));
}

}  // namespace

// NOLINTNEXTLINE(misc-use-internal-linkage): registry.cpp declares it
void add_saliency_section(const ReportData& data, ReportDocument& document) {
  ReportTable table{
      "heat-maps",
      "How often the peak of a saliency map is inside the region (pointing game), and the fraction of the saliency "
      "inside it. For a random map, both equal the region's fraction of the image area (chance).",
      create_report_columns({"model", "region", "method", "images", "pointing_game", "share_inside", "chance"}),
      /*key_column_count=*/2};
  ReportSection section{.title = "Saliency maps"};
  for (const StoredSaliencyMaps& maps : data.results.saliency_maps) {
    const std::string method = maps.method == "grad-cam" ? "Grad-CAM" : maps.method;
    const Table held_out_rows = maps.table.select_rows(find_leakage(maps.table).held_out_rows);
    for (const auto& [region, image_count, metrics] : compute_region_metrics(held_out_rows, data.options.bootstrap)) {
      add_metric_row(table,
                     {create_text_cell(maps.name), create_text_cell(region), create_text_cell(method),
                      create_count_cell(image_count)},
                     metrics);
    }
    if (!data.options.include_images) continue;
    const std::vector<SaliencyExamples> examples = load_saliency_examples(maps.table);
    if (!examples.empty()) section.figures.push_back(build_saliency_examples_figure(maps.name, method, examples));
  }
  section.tables.push_back(table);
  document.add_section(std::move(section));
}

}  // namespace cxrsev
