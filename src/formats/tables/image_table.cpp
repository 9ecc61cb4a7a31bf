#include "cxrsev/formats/tables/image_table.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <regex>
#include <unordered_map>

#include "cxrsev/core/error.hpp"
#include "cxrsev/core/log.hpp"
#include "cxrsev/formats/tables/csv.hpp"
#include "cxrsev/formats/tables/row_groups.hpp"
#include "cxrsev/formats/tables/splits.hpp"

namespace cxrsev {
namespace {

using ValueAliases = std::map<std::string, std::string>;

void replace_value_aliases(Table& table, const std::string& column, const ValueAliases& aliases) {
  if (!table.has_column(column)) return;
  Strings cells = table.get_column(column);
  for (std::string& cell : cells) {
    if (const auto alias = aliases.find(to_lower(cell)); alias != aliases.end()) cell = alias->second;
  }
  table.set_column(column, std::move(cells));
}

// Converts "1.0" to "1". pandas writes an integer column as floats if it has a missing value.
std::string strip_zero_fraction(const std::string& cell) {
  const size_t separator_index = cell.find_first_not_of("0123456789");
  const bool is_integer = separator_index > 0 && separator_index != std::string::npos &&
                          (cell[separator_index] == '.' || cell[separator_index] == ',') &&
                          separator_index + 1 < cell.size() &&
                          cell.find_first_not_of('0', separator_index + 1) == std::string::npos;
  // Three zeros are kept, since "1,000" may contain a thousands separator.
  return is_integer && cell.size() != separator_index + 4 ? cell.substr(0, separator_index) : cell;
}

void normalize_categorical_columns(Table& table) {
  for (const char* name :
       {columns::label, columns::decision, columns::patient, columns::split, columns::sex, columns::view}) {
    if (!table.has_column(name)) continue;
    Strings cells = table.get_column(name);
    for (std::string& cell : cells) cell = is_missing(cell) ? "" : strip_zero_fraction(cell);
    if (std::string_view(name) == columns::patient) unify_letter_case(cells);
    table.set_column(name, std::move(cells));
  }
  const Strings names = table.column_names();
  for (const std::string& name : names) {
    const std::string normalized_name = name.starts_with("p_") ? "p_" + strip_zero_fraction(name.substr(2)) : name;
    if (table.has_column(normalized_name)) continue;
    table.set_column(normalized_name, table.get_column(name));
    table.remove_column(name);
  }
}

void normalize_split_names(Table& table) {
  if (!table.has_column(columns::split)) return;
  Strings cells = table.get_column(columns::split);
  for (std::string& cell : cells) cell = normalize_split_alias(cell).value_or(cell);
  table.set_column(columns::split, std::move(cells));
}

void check_split_values(const Table& table) {
  const Strings splits = table.get_column_or_blank(columns::split);
  ValidationErrors errors;
  for (size_t row = 0; row < table.size(); ++row) {
    if (splits[row].empty() || contains(split_names, splits[row])) continue;
    errors.add("{}: the split is '{}', but must be train, val, test or blank", table.format_location(row), splits[row]);
  }
  errors.throw_if_any();
}

// Rejects labels such as "Mild" and "mild", which would otherwise become two classes.
void check_label_case(const Table& table) {
  std::map<std::string, std::string> labels_by_lowercase;
  for (const auto& [label, count] : count_values(table.get_column_or_blank(columns::label))) {
    const auto [entry, is_new] = labels_by_lowercase.emplace(to_lower(label), label);
    if (!is_new) {
      throw InputError("{}: the labels '{}' and '{}' differ only in letter case; use one spelling", table.file(),
                       entry->second, label);
    }
  }
}

void normalize_ages(Table& table) {
  constexpr double max_age_years = 120;
  Strings cells = table.get_column(columns::age);
  for (std::string& cell : cells) {
    if (cell.find_first_of("YMWDymwd+><") == std::string::npos) continue;
    if (const auto years = parse_age(cell)) cell = fmt::format("{:.2f}", *years);
  }
  table.set_column(columns::age, std::move(cells));
  OptionalNumbers ages = table.parse_numeric_column(columns::age);
  Strings out_of_range_ages;
  for (size_t row = 0; row < ages.size(); ++row) {
    const double years = ages[row].value_or(0);
    if (years >= 0 && years <= max_age_years) continue;
    out_of_range_ages.push_back(fmt::format("{} ({})", years, table.format_location(row)));
    ages[row].reset();
  }
  if (!out_of_range_ages.empty())
    log_warning("ages outside 0 to {} are treated as missing: {}", max_age_years, join_truncated(out_of_range_ages));
  table.set_column(columns::age, ages);
}

}  // namespace

void unify_letter_case(Strings& cells) {
  const auto has_upper_case = [](const std::string& cell) {
    return std::ranges::any_of(cell, [](char c) { return c >= 'A' && c <= 'Z'; });
  };
  std::unordered_map<std::string, std::string> spellings;
  for (const std::string& cell : cells) {
    if (!has_upper_case(cell)) continue;
    std::string& spelling = spellings.try_emplace(to_lower(cell), cell).first->second;
    spelling = std::min(spelling, cell);
  }
  if (spellings.empty()) return;
  for (std::string& cell : cells) {
    if (const auto entry = spellings.find(to_lower(cell)); entry != spellings.end()) cell = entry->second;
  }
}

std::optional<double> parse_age(std::string_view text) {
  static const std::regex pattern(R"((>=|>|<)? *(\d+(?:\.\d+)?) *(?:\+|([ymwd])(?:ears?|rs?|onths?|eeks?|ays?)?)?)");
  static const std::map<std::string, double> units_per_year{
      {"", 1}, {"y", 1}, {"m", 12}, {"w", 365.25 / 7}, {"d", 365.25}};
  constexpr size_t max_length = 20;
  const std::string lowercase_text = to_lower(text);
  std::smatch match;
  if (text.size() > max_length || !std::regex_match(lowercase_text, match, pattern)) return std::nullopt;
  // A strict bound maps to the nearest integer that satisfies it, so ">89" is 90.
  const int offset = static_cast<int>(match.str(1) == ">") - static_cast<int>(match.str(1) == "<");
  const double years = (parse_number(match.str(2)).value_or(0) + offset) / units_per_year.at(match.str(3));
  return std::round(100 * years) / 100;
}

Table normalize_image_table(Table table) {
  for (const char* name : {columns::id, columns::path, columns::boxes, columns::mask}) {
    if (table.has_column(name)) table.set_column(name, table.get_column(name));
  }
  for (const char* name : {columns::area, columns::fold}) {
    if (table.has_column(name)) table.set_column(name, table.parse_numeric_column(name));
  }
  if (table.has_column(columns::age)) normalize_ages(table);
  if (!table.has_column(columns::patient) && table.has_column("patient_id"))
    table.set_column(columns::patient, table.get_column("patient_id"));
  normalize_categorical_columns(table);
  normalize_split_names(table);
  replace_value_aliases(table, columns::sex, {{"f", "F"}, {"female", "F"}, {"m", "M"}, {"male", "M"}});
  replace_value_aliases(table, columns::view, {{"ap", "AP"}, {"pa", "PA"}});
  check_split_values(table);
  check_label_case(table);
  if (table.size() == 0) throw InputError("{} has a header but no rows", table.file());
  const Strings& ids = table.get_column(columns::id);
  if (build_row_index(ids).size() == ids.size() && !contains(ids, "")) return table;  // avoids a copy
  return table.deduplicate_by(columns::id);
}

Table read_image_table(const fs::path& path) { return normalize_image_table(read_csv(path, {columns::id})); }

}  // namespace cxrsev
