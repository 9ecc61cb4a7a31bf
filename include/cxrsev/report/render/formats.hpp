// Renders a document as HTML, Markdown, LaTeX, CSV and SVG files.
#pragma once

#include "cxrsev/report/render/document.hpp"

namespace cxrsev {

// Returns the contents of each file by its relative path: the self-contained index.html, tables/ID.{md,tex,csv},
// tables.tex and figures/ID.svg.
std::map<std::string, std::string> render_document_files(const ReportDocument& document);

}  // namespace cxrsev
