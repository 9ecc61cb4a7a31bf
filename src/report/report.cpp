#include "cxrsev/report/report.hpp"

#include "report/sections/section.hpp"

namespace cxrsev {

ReportContents build_report_contents(const ResultsDirectory& results, const ReportContentOptions& options) {
  const ReportData data = analyze_results(results, options);
  ReportContents contents{.warnings = data.warnings};
  for (SectionBuilder* add_section : list_section_builders()) add_section(data, contents.document);
  return contents;
}

}  // namespace cxrsev
