#include "cxrsev/report/render/formats.hpp"

#include <fmt/format.h>

#include "markup.hpp"

namespace cxrsev {
namespace {

std::string render_html_page(const ReportDocument& document) {
  constexpr std::string_view style =
#include "page_style.inc"
      ;
  std::string navigation_links;
  std::string body;
  int section_number = 0;
  int table_number = 0;
  int figure_number = 0;
  for (const ReportSection& section : document.sections()) {
    navigation_links += fmt::format("<a href=\"#section-{}\">{}</a>\n", ++section_number, escape_html(section.title));
    body += fmt::format("<h2 id=\"section-{}\">{}</h2>\n", section_number, escape_html(section.title));
    for (const std::string& paragraph : section.paragraphs) body += fmt::format("<p>{}</p>\n", escape_html(paragraph));
    for (const ReportTable& table : section.tables) body += render_html_table(table, ++table_number);
    body += "<div class=\"figures\">\n";
    for (const auto& [id, caption, svg] : section.figures) {
      body += fmt::format(
          "<figure id=\"figure-{0}\">{1}<figcaption><b>Figure {2}.</b> {3} <code>{0}</code></figcaption></figure>\n",
          id, svg, ++figure_number, escape_html(caption));
    }
    body += "</div>\n";
  }
  return fmt::format(R"(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<title>cxrsev report</title>
<style>
{}</style>
<h1>cxrsev report</h1>
<p>For research use only; this is not a medical device. Ranges in parentheses are 95% confidence intervals.</p>
<nav>
{}</nav>
{}</html>
)",
                     style, navigation_links, body);
}

}  // namespace

std::map<std::string, std::string> render_document_files(const ReportDocument& document) {
  std::map<std::string, std::string> files{{"index.html", render_html_page(document)}};
  std::string latex_inputs;
  for (const ReportSection& section : document.sections()) {
    for (const ReportTable& table : section.tables) {
      files["tables/" + table.id + ".md"] = render_markdown_table(table);
      files["tables/" + table.id + ".tex"] = render_latex_table(table);
      files["tables/" + table.id + ".csv"] = render_csv_table(table);
      latex_inputs += fmt::format("\\input{{tables/{}.tex}}\\clearpage\n", table.id);
    }
    for (const ReportFigure& figure : section.figures) files["figures/" + figure.id + ".svg"] = figure.svg;
  }
  files["tables.tex"] =
      "\\documentclass{article}\n\\usepackage[margin=2cm]{geometry}\n\\usepackage{booktabs,graphicx}\n\\begin{document}"
      "\n" +
      latex_inputs + "\\end{document}\n";
  return files;
}

}  // namespace cxrsev
