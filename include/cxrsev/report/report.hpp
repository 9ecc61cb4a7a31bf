// Analyzes a results directory and builds the report document. This is the module's entry point.
#pragma once

#include "cxrsev/report/collect/results_directory.hpp"
#include "cxrsev/report/options.hpp"
#include "cxrsev/report/render/document.hpp"

namespace cxrsev {

struct ReportContents {
  ReportDocument document;
  Strings warnings;  // also the paragraphs of the document's first section
};

// Computes every statistic from the tables in `results`, and runs each registered section builder.
ReportContents build_report_contents(const ResultsDirectory& results, const ReportContentOptions& options);

}  // namespace cxrsev
