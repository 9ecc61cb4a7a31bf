// Declares the interface of a report section. To add a section, define a SectionBuilder in a new file in this
// directory, and register it in registry.cpp.
#pragma once

#include "cxrsev/report/render/document.hpp"
#include "report/analysis/report_data.hpp"

namespace cxrsev {

// A builder appends any number of sections to `document`. It need not check whether `data` has results for it, because
// ReportDocument::add_section() discards empty tables and sections.
using SectionBuilder = void(const ReportData& data, ReportDocument& document);

// Returns the registered builders in document order.
std::vector<SectionBuilder*> list_section_builders();

}  // namespace cxrsev
