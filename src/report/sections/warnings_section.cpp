// Builds the Warnings section, which comes first: one paragraph for each warning.
#include "section.hpp"

namespace cxrsev {

// NOLINTNEXTLINE(misc-use-internal-linkage): registry.cpp declares it
void add_warnings_section(const ReportData& data, ReportDocument& document) {
  document.add_section({.title = "Warnings", .paragraphs = data.warnings});
}

}  // namespace cxrsev
