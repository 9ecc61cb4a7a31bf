#include "render.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

namespace cxrsev {
namespace {

struct TextColumn {
  Strings cells;  // starts with the column name
  size_t width = 0;
  bool is_numeric = false;
};

TextColumn create_text_column(const std::string& name, Strings cells) {
  const auto is_number = [](const std::string& cell) { return cell.empty() || parse_number(cell); };
  const bool is_numeric = name != "id" && std::ranges::all_of(cells, is_number);
  const auto has_over_six_decimals = [](const std::string& cell) {
    const size_t decimal_point = cell.find('.');
    return decimal_point != std::string::npos && cell.size() > decimal_point + 7;
  };
  if (is_numeric && std::ranges::any_of(cells, has_over_six_decimals)) {
    for (std::string& cell : cells) {
      if (const auto number = parse_number(cell)) cell = fmt::format("{:.4f}", *number);
    }
  }
  cells.insert(cells.begin(), name);
  // Control characters are replaced, so that a cell cannot inject terminal escape sequences.
  for (std::string& cell : cells) std::ranges::replace_if(cell, [](unsigned char c) { return c < ' '; }, ' ');
  const size_t width = std::ranges::max(cells, {}, &std::string::size).size();
  return {.cells = std::move(cells), .width = width, .is_numeric = is_numeric};
}

}  // namespace

std::string format_text_table(const Table& table, const Strings& column_names) {
  std::vector<TextColumn> text_columns;
  for (const std::string& name : column_names.empty() ? table.column_names() : column_names) {
    text_columns.push_back(create_text_column(name, table.get_column(name)));
  }
  std::string text;
  for (size_t line = 0; line <= table.size(); ++line) {
    for (const auto& [cells, width, is_numeric] : text_columns) {
      text += is_numeric ? fmt::format("{:>{}}  ", cells[line], width) : fmt::format("{:<{}}  ", cells[line], width);
    }
    text.erase(text.find_last_not_of(' ') + 1);
    text += '\n';
  }
  return text;
}

std::string format_counts_table(const std::string& heading, const ValueCounts& counts) {
  Table table({heading, "images"});
  for (const auto& [name, count] : counts) table.add_row({name, std::to_string(count)});
  return format_text_table(table);
}

std::string format_skipped_count(size_t skipped_count) {
  return skipped_count == 0 ? "" : fmt::format("Unreadable images skipped: {}\n", skipped_count);
}

Json table_to_json(const Table& table, const Strings& text_columns) {
  Json rows = Json::array();
  for (size_t row = 0; row < table.size(); ++row) {
    Json& object = rows.emplace_back();
    for (size_t i = 0; i < table.column_names().size(); ++i) {
      const std::string& cell = table.get_column(i)[row];
      Json& value = object[table.column_names()[i]];
      const auto number = contains(text_columns, table.column_names()[i]) ? std::nullopt : parse_number(cell);
      if (number) {
        value =
            std::abs(*number) < 1e15 && *number == std::floor(*number) ? Json(std::llround(*number)) : Json(*number);
      } else if (!cell.empty()) {
        value = cell;
      }
    }
  }
  return rows;
}

}  // namespace cxrsev
