#include "markup.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "cxrsev/formats/tables/csv.hpp"

namespace cxrsev {
namespace {

template <class EscapeCharacter>
std::string escape_special_characters(std::string_view text, std::string_view special_characters,
                                      EscapeCharacter escape_character) {
  std::string escaped_text;
  for (const char c : text) {
    if (special_characters.find(c) != std::string_view::npos) {
      escaped_text += escape_character(c);
    } else {
      escaped_text += static_cast<unsigned char>(c) < ' ' ? ' ' : c;
    }
  }
  return escaped_text;
}

std::string escape_markdown(std::string_view text) {
  return escape_special_characters(text, "\\`*_[]<>|&~$#", [](char c) { return std::string{'\\', c}; });
}

std::string escape_latex(std::string_view text) {
  return escape_special_characters(text, "\\{}$&#^_%~<>|[]*\"", [](char c) {
    static const std::map<char, std::string> replacements{{'\\', "\\textbackslash{}"},
                                                          {'^', "\\textasciicircum{}"},
                                                          {'~', "\\textasciitilde{}"},
                                                          {'<', "\\textless{}"},
                                                          {'>', "\\textgreater{}"},
                                                          {'|', "\\textbar{}"},
                                                          {'"', "''"}};
    if (replacements.contains(c)) return replacements.at(c);
    // Without braces, LaTeX would parse these characters as arguments of the \\ that ends the previous row.
    return c == '[' || c == ']' || c == '*' ? std::string{'{', c, '}'} : std::string{'\\', c};
  });
}

std::string format_cell_interval(const ReportCell& cell) {
  return cell.interval ? fmt::format("({:.3f} to {:.3f})", cell.interval->low, cell.interval->high) : "";
}

bool is_numeric_report_column(const ReportTable& table, size_t column) {
  return std::ranges::any_of(table.rows, [&](const auto& row) { return row[column].is_number; });
}

// Returns the heading line, followed by one line for each row. `render_heading(text, is_numeric)` and
// `render_cell(cell, is_numeric)` return the markup of one cell.
template <class RenderHeading, class RenderCell>
Strings render_table_lines(const ReportTable& table, std::string_view separator, RenderHeading render_heading,
                           RenderCell render_cell) {
  std::vector<Strings> cells(table.rows.size() + 1);
  for (size_t column = 0; column < table.columns.size(); ++column) {
    const bool is_numeric = is_numeric_report_column(table, column);
    cells[0].push_back(render_heading(table.columns[column].heading, is_numeric));
    for (size_t row = 0; row < table.rows.size(); ++row)
      cells[row + 1].push_back(render_cell(table.rows[row][column], is_numeric));
  }
  Strings lines;
  for (const Strings& line : cells) lines.push_back(join(line, separator));
  return lines;
}

std::string render_latex_float(const ReportTable& table, const std::string& caption) {
  std::string alignments;
  const auto stack_lines = [](bool is_numeric, const Strings& lines) {
    return fmt::format(R"(\begin{{tabular}}[t]{{@{{}}{}@{{}}}}{}\end{{tabular}})", is_numeric ? 'r' : 'l',
                       join(lines, R"(\\)"));
  };
  Strings lines = render_table_lines(
      table, " & ",
      [&](const std::string& text, bool is_numeric) {
        alignments += is_numeric ? 'r' : 'l';
        return stack_lines(is_numeric, split_text(escape_latex(text), ' '));
      },
      [&](const ReportCell& cell, bool is_numeric) {
        const std::string text = escape_latex(cell.display_text);
        return cell.interval ? stack_lines(is_numeric, {text, R"(\scriptsize )" + format_cell_interval(cell)}) : text;
      });
  lines[1].insert(0, "\\midrule\n");
  return fmt::format(R"(\begin{{table}}[htbp]
\centering
{}
\resizebox{{\ifdim\width>\linewidth\linewidth\else\width\fi}}{{!}}{{%
\begin{{tabular}}{{{}}}
\toprule
{} \\
\bottomrule
\end{{tabular}}}}
\end{{table}}
)",
                     caption, alignments, join(lines, " \\\\\n"));
}

}  // namespace

std::string escape_html(std::string_view text) {
  return escape_special_characters(text, "&<>\"'", [](char c) { return fmt::format("&#{};", static_cast<int>(c)); });
}

std::string render_html_table(const ReportTable& table, int table_number) {
  const auto get_class_attribute = [](bool is_numeric) { return is_numeric ? R"( class="number")" : ""; };
  const Strings lines = render_table_lines(
      table, "",
      [&](const std::string& text, bool is_numeric) {
        return fmt::format("<th{}>{}</th>", get_class_attribute(is_numeric), escape_html(text));
      },
      [&](const ReportCell& cell, bool is_numeric) {
        return fmt::format("<td{}>{}{}</td>", get_class_attribute(is_numeric), escape_html(cell.display_text),
                           cell.interval ? " <small>" + format_cell_interval(cell) + "</small>" : "");
      });
  return fmt::format(
      "<div class=\"table\" id=\"table-{}\"><p><b>Table {}.</b> {} "
      "<code>{}</code></p>\n<table>\n<tr>{}</tr>\n</table></div>\n",
      table.id, table_number, escape_html(table.caption), table.id, join(lines, "</tr>\n<tr>"));
}

std::string render_markdown_table(const ReportTable& table) {
  Strings lines = render_table_lines(
      table, " | ", [](const std::string& text, bool /*is_numeric*/) { return escape_markdown(text); },
      [](const ReportCell& cell, bool /*is_numeric*/) {
        return escape_markdown(cell.display_text) + (cell.interval ? " " : "") + format_cell_interval(cell);
      });
  Strings alignment_markers;
  for (size_t column = 0; column < table.columns.size(); ++column)
    alignment_markers.emplace_back(is_numeric_report_column(table, column) ? "---:" : "---");
  lines.insert(lines.begin() + 1, join(alignment_markers, " | "));
  return fmt::format("{}\n\n| {} |\n", escape_markdown(table.caption), join(lines, " |\n| "));
}

std::string render_latex_table(const ReportTable& table) {
  // Split the rows into one float per page: a float cannot span pages, and a longtable cannot be scaled to the page
  // width.
  const auto has_interval = [](const auto& row) {
    return std::ranges::any_of(row, [](const ReportCell& cell) { return cell.interval.has_value(); });
  };
  const ptrdiff_t rows_per_page = std::ranges::any_of(table.rows, has_interval) ? 22 : 44;
  std::string latex_floats;
  ReportTable page_table{.columns = table.columns};
  for (auto first_row = table.rows.begin(); first_row != table.rows.end(); first_row += std::ssize(page_table.rows)) {
    page_table.rows.assign(first_row, first_row + std::min(rows_per_page, table.rows.end() - first_row));
    latex_floats += render_latex_float(
        page_table, latex_floats.empty()
                        ? fmt::format(R"(\caption{{{}}}\label{{tab:{}}})", escape_latex(table.caption), table.id)
                        : R"(\addtocounter{table}{-1}\caption[]{Continued.})");
  }
  return latex_floats;
}

std::string render_csv_table(const ReportTable& table) {
  Table csv_table;
  for (size_t column = 0; column < table.columns.size(); ++column) {
    Strings cells;
    OptionalNumbers lower_bounds;
    OptionalNumbers upper_bounds;
    for (const auto& row : table.rows) {
      const ReportCell& cell = row[column];
      cells.push_back(cell.csv_value);
      lower_bounds.push_back(cell.interval ? std::optional(cell.interval->low) : std::nullopt);
      upper_bounds.push_back(cell.interval ? std::optional(cell.interval->high) : std::nullopt);
    }
    const std::string& key = table.columns[column].key;
    csv_table.set_column(key, std::move(cells));
    if (lower_bounds == OptionalNumbers(lower_bounds.size())) continue;
    csv_table.set_column(key + "_low", lower_bounds);
    csv_table.set_column(key + "_high", upper_bounds);
  }
  return format_csv(csv_table);
}

}  // namespace cxrsev
