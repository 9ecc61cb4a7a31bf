// Defines a table of string cells that records the source file and line of each row for error messages.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cxrsev/core/text.hpp"
#include "cxrsev/formats/tables/columns.hpp"

namespace cxrsev {

using RowIndices = std::vector<size_t>;
using OptionalNumbers = std::vector<std::optional<double>>;

// Returns the lookup key of a column name. "Patient ID", "patient_id" and "patientId" have the same key.
std::string normalize_column_name(std::string_view name);

// Returns true if `name` has the form `p_CLASS`. An uppercase P and a space for the underscore are accepted.
bool is_probability_column(std::string_view name);

// Returns true for a blank cell and for the missing-value tokens of R, pandas and spreadsheets, such as NA.
bool is_missing(std::string_view cell);

class Table {
 public:
  struct Origin {
    std::string file;
    char delimiter = ',';
  };

  Table() = default;
  explicit Table(Strings names) : Table(std::move(names), {}) {}
  Table(Strings names, Origin origin);

  size_t size() const { return line_numbers_.size(); }
  const Strings& column_names() const { return column_names_; }
  const std::string& file() const { return origin_.file; }
  // Returns "FILE, line N", or "row N" for a row that was not read from a file.
  std::string format_location(size_t row) const;

  bool has_column(std::string_view name) const { return find_column_index(name).has_value(); }
  // Throws an InputError if the column does not exist.
  const Strings& get_column(std::string_view name) const;
  const Strings& get_column(size_t column_index) const { return columns_[column_index]; }
  Strings get_column_or_blank(std::string_view name) const;
  // Returns nullopt for missing cells. Accepts decimal commas. Throws an InputError for a non-numeric cell, or if a
  // separator could be either a decimal or a thousands separator.
  OptionalNumbers parse_numeric_column(std::string_view name) const;

  void add_row(Strings cells, size_t line_number = 0);
  // Appends the column, or replaces the one with the same lookup key and renames it to `name`.
  void set_column(const std::string& name, Strings cells);
  void set_column(const std::string& name, const OptionalNumbers& values);
  void remove_column(std::string_view name);
  Table select_rows(const RowIndices& rows) const;

  // Returns one row per value of `key_column`. Throws an InputError if a key is blank or its rows differ.
  Table deduplicate_by(std::string_view key_column) const;

 private:
  std::optional<size_t> find_column_index(std::string_view name) const;

  Strings column_names_;
  Strings normalized_names_;
  std::vector<Strings> columns_;
  std::vector<size_t> line_numbers_;
  Origin origin_;
};

}  // namespace cxrsev
