// Builds the Efficiency section: parameter counts, FLOPs and latency from `cxrsev profile`.
#include <cmath>

#include "report/render/table_cells.hpp"
#include "section.hpp"

namespace cxrsev {
namespace {

// Returns the run's accuracy on the internal test split, or an empty cell if it was not evaluated there.
ReportCell create_test_accuracy_cell(const std::string& run_name, const std::vector<EvaluatedModel>& models) {
  for (const EvaluatedModel& model : models) {
    if (!run_name.empty() && model.run_name == run_name && model.predictions.split == "test" &&
        !model.generalization_gap)
      return create_estimate_cell(model.get_accuracy());
  }
  return {};
}

}  // namespace

// NOLINTNEXTLINE(misc-use-internal-linkage): registry.cpp declares it
void add_efficiency_section(const ReportData& data, ReportDocument& document) {
  ReportTable table{"efficiency",
                    "Inference cost per image. GFLOPs follow fvcore's count of multiply-adds and normalization layers, "
                    "and include the attention matrix products.",
                    {create_report_column("model"),
                     create_report_column("image_size"),
                     create_report_column("parameters"),
                     create_report_column("gflops"),
                     {"attention_gflops", "Attention GFLOPs"},
                     {"latency_ms", "Latency (ms)"},
                     create_report_column("compute"),
                     create_report_column("test_accuracy")},
                    2};
  for (const Table& profile : data.results.profiles) {
    for (size_t row = 0; row < profile.size(); ++row) {
      const auto get_text = [&](const char* column) { return profile.get_column(column)[row]; };
      const auto parse_number_cell = [&](const char* column, int decimals) {
        return create_number_cell(parse_number(get_text(column)).value_or(NAN), decimals);
      };
      table.rows.push_back({create_text_cell(get_text(get_text("run").empty() ? "model" : "run")),
                            create_text_cell(get_text("image_size")), parse_number_cell("parameters", 0),
                            parse_number_cell("gflops", 2), parse_number_cell("attention_gflops", 2),
                            parse_number_cell("latency_ms", 1), create_text_cell(get_text("compute")),
                            create_test_accuracy_cell(get_text("run"), data.classification_models)});
    }
  }
  document.add_section({.title = "Efficiency", .tables = {table}});
}

}  // namespace cxrsev
