#include "cxrsev/formats/tables/table.hpp"

#include <algorithm>
#include <unordered_map>

#include "cxrsev/core/error.hpp"

namespace cxrsev {
namespace {

// Returns true for "1,234", and false for "0,234" and "1234,567".
bool is_possible_thousands_separator(std::string_view cell, char separator) {
  if (cell.starts_with('-')) cell.remove_prefix(1);
  const size_t separator_index = cell.find(separator);
  return separator_index >= 1 && separator_index <= 3 && cell.size() == separator_index + 4 && cell.front() != '0' &&
         cell.find_first_of("eE") == std::string_view::npos;
}

bool has_unambiguous_decimal_separator(const Strings& cells, char separator) {
  return std::ranges::any_of(cells, [&](const std::string& cell) {
    return cell.find(separator) != std::string::npos && !is_possible_thousands_separator(cell, separator);
  });
}

}  // namespace

bool is_missing(std::string_view cell) {
  static const Strings missing_value_tokens{"na", "n/a", "#n/a", "nan", "null"};
  return cell.empty() || (cell.size() <= 4 && contains(missing_value_tokens, to_lower(cell)));
}

bool is_probability_column(std::string_view name) {
  return name.size() > 2 && (name[0] == 'p' || name[0] == 'P') && (name[1] == '_' || name[1] == ' ');
}

std::string normalize_column_name(std::string_view name) {
  std::string key = to_lower(trim(name));
  // In a probability column the underscore matters: "p_atient" is not "patient".
  const bool is_probability = is_probability_column(key) && !parse_number(std::string_view(key).substr(2));
  std::erase_if(key, [](char c) { return c == ' ' || c == '_' || c == '\n' || c == '\r'; });
  return is_probability ? "_" + key : key;
}

Table::Table(Strings names, Origin origin)
    : column_names_(std::move(names)), columns_(column_names_.size()), origin_(std::move(origin)) {
  for (const std::string& name : column_names_) {
    if (has_column(name)) throw InputError("{}: two columns are named '{}'", file(), name);
    normalized_names_.push_back(normalize_column_name(name));
  }
}

std::string Table::format_location(size_t row) const {
  return line_numbers_[row] == 0 ? fmt::format("row {}", row + 1)
                                 : fmt::format("{}, line {}", file(), line_numbers_[row]);
}

std::optional<size_t> Table::find_column_index(std::string_view name) const {
  return find_index(normalized_names_, normalize_column_name(name));
}

const Strings& Table::get_column(std::string_view name) const {
  const auto column_index = find_column_index(name);
  if (!column_index)
    throw InputError("{} has no '{}' column; its columns are: {}", file(), name, join_truncated(column_names_));
  return columns_[*column_index];
}

Strings Table::get_column_or_blank(std::string_view name) const {
  return has_column(name) ? get_column(name) : Strings(size());
}

OptionalNumbers Table::parse_numeric_column(std::string_view name) const {
  const Strings& cells = get_column(name);
  const bool has_decimal_comma = has_unambiguous_decimal_separator(cells, ',');
  // A semicolon delimiter indicates a locale in which "1.234" may mean 1234.
  const bool has_decimal_point =
      has_unambiguous_decimal_separator(cells, '.') || (origin_.delimiter != ';' && !has_decimal_comma);

  OptionalNumbers values(size());
  ValidationErrors errors;
  for (size_t row = 0; row < size(); ++row) {
    if (is_missing(cells[row])) continue;
    std::string cell = cells[row];
    const bool is_ambiguous = (!has_decimal_comma && is_possible_thousands_separator(cell, ',')) ||
                              (!has_decimal_point && is_possible_thousands_separator(cell, '.'));
    std::ranges::replace(cell, ',', '.');
    values[row] = parse_number(cell);
    if (!values[row]) {
      errors.add("{}: {} is '{}', expected a number without units or thousands separators", format_location(row), name,
                 cells[row]);
    } else if (is_ambiguous) {
      errors.add(
          "{}: {} '{}' is ambiguous, since its separator may be decimal or thousands; save the file with "
          "commas between cells, decimal points and no thousands separators",
          format_location(row), name, cells[row]);
    }
  }
  errors.throw_if_any();
  return values;
}

void Table::add_row(Strings cells, size_t line_number) {
  cells.resize(columns_.size());
  for (size_t i = 0; i < columns_.size(); ++i) columns_[i].push_back(std::move(cells[i]));
  line_numbers_.push_back(line_number);
}

void Table::set_column(const std::string& name, Strings cells) {
  if (columns_.empty()) line_numbers_.resize(cells.size());
  if (cells.size() != size()) throw Failure("column '{}' has {} cells for {} rows", name, cells.size(), size());
  if (const auto column_index = find_column_index(name)) {
    column_names_[*column_index] = name;
    columns_[*column_index] = std::move(cells);
  } else {
    column_names_.push_back(name);
    normalized_names_.push_back(normalize_column_name(name));
    columns_.push_back(std::move(cells));
  }
}

void Table::set_column(const std::string& name, const OptionalNumbers& values) {
  Strings cells;
  cells.reserve(values.size());
  for (const auto& value : values) cells.push_back(value ? format_number(*value) : "");
  set_column(name, std::move(cells));
}

void Table::remove_column(std::string_view name) {
  const auto column_index = find_column_index(name);
  if (!column_index) return;
  const auto offset = static_cast<ptrdiff_t>(*column_index);
  column_names_.erase(column_names_.begin() + offset);
  normalized_names_.erase(normalized_names_.begin() + offset);
  columns_.erase(columns_.begin() + offset);
}

Table Table::select_rows(const RowIndices& rows) const {
  Table selection(column_names_, origin_);
  for (size_t i = 0; i < columns_.size(); ++i) {
    selection.columns_[i].reserve(rows.size());
    for (const size_t row : rows) selection.columns_[i].push_back(columns_[i][row]);
  }
  for (const size_t row : rows) selection.line_numbers_.push_back(line_numbers_[row]);
  return selection;
}

Table Table::deduplicate_by(std::string_view key_column) const {
  const Strings& keys = get_column(key_column);
  std::unordered_map<std::string_view, size_t> first_row_by_key(size());
  RowIndices unique_rows;
  ValidationErrors errors;
  for (size_t row = 0; row < size(); ++row) {
    if (keys[row].empty()) {
      errors.add("{}: {} is blank", format_location(row), key_column);
      continue;
    }
    const auto [entry, is_new] = first_row_by_key.emplace(keys[row], row);
    if (is_new) {
      unique_rows.push_back(row);
      continue;
    }
    for (size_t i = 0; i < columns_.size(); ++i) {
      if (columns_[i][row] == columns_[i][entry->second]) continue;
      errors.add("{}: duplicate key '{}' has {} '{}', but '{}' on line {}", format_location(row), keys[row],
                 column_names_[i], columns_[i][row], columns_[i][entry->second], line_numbers_[entry->second]);
      break;
    }
  }
  errors.throw_if_any();
  return select_rows(unique_rows);
}

}  // namespace cxrsev
