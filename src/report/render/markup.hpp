// Renders tables as HTML, Markdown, LaTeX and CSV, and escapes the text in them.
#pragma once

#include "cxrsev/report/render/document.hpp"

namespace cxrsev {

// Escapes `text` for HTML or SVG, and replaces control characters with spaces.
std::string escape_html(std::string_view text);

std::string render_html_table(const ReportTable& table, int table_number);
std::string render_markdown_table(const ReportTable& table);
// The output requires the LaTeX packages booktabs and graphicx.
std::string render_latex_table(const ReportTable& table);
// Writes confidence intervals to two additional columns, KEY_low and KEY_high.
std::string render_csv_table(const ReportTable& table);

}  // namespace cxrsev
