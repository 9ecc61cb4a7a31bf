// Tokenizes CSV text into records of unquoted, trimmed cells.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>

#include "cxrsev/core/error.hpp"
#include "cxrsev/formats/tables/table.hpp"

namespace cxrsev {

constexpr size_t max_csv_column_count = 2000;

// Returns true if a spreadsheet would evaluate `cell`, ignoring leading apostrophes, as a formula.
inline bool is_spreadsheet_formula(std::string_view cell) {
  const size_t prefix_length = cell.find_first_not_of('\'');
  if (prefix_length == std::string_view::npos ||
      std::string_view("=+-@").find(cell[prefix_length]) == std::string_view::npos) {
    return false;
  }
  return cell.size() > prefix_length + 1 && !parse_number(cell.substr(prefix_length));
}

class CsvRecordReader {
 public:
  CsvRecordReader(std::string_view text, Table::Origin origin) : remaining_text_(text), origin_(std::move(origin)) {}

  const Table::Origin& origin() const { return origin_; }
  // Enables strict quoting. Title lines may contain any quotes, but an unbalanced quote in a data row would merge the
  // following rows into one cell.
  void begin_data_rows() { is_in_data_rows_ = true; }
  // Returns the 1-based line number at which the last record started.
  size_t record_line() const { return record_line_; }

  // Reads the next non-blank record, without its trailing blank cells. Returns false at the end of the input.
  bool read_record(Strings& cells) {
    cells.clear();
    while (cells.empty() && !remaining_text_.empty()) {
      record_line_ = current_line_;
      cells.push_back(read_cell());
      while (consume_char(origin_.delimiter)) {
        if (cells.size() == max_csv_column_count)
          throw_parse_error(fmt::format("the row exceeds the limit of {} columns", max_csv_column_count));
        cells.push_back(read_cell());
      }
      consume_char('\r');
      consume_char('\n');
      ++current_line_;
      while (!cells.empty() && cells.back().empty()) cells.pop_back();
    }
    return !cells.empty();
  }

  [[noreturn]] void throw_parse_error(std::string_view reason) const {
    throw InputError("{}, line {}: {}", origin_.file, record_line_, reason);
  }

 private:
  bool consume_char(char c) {
    if (!remaining_text_.starts_with(c)) return false;
    remaining_text_.remove_prefix(1);
    return true;
  }

  std::string_view read_to_cell_end() {
    size_t end = 0;
    while (end < remaining_text_.size() && remaining_text_[end] != origin_.delimiter && remaining_text_[end] != '\n' &&
           remaining_text_[end] != '\r')
      ++end;
    const std::string_view text = remaining_text_.substr(0, end);
    remaining_text_.remove_prefix(end);
    return trim(text);
  }

  std::string read_quoted_cell() {
    std::string text;
    while (true) {
      const size_t end = remaining_text_.find('"');
      if (end == std::string_view::npos) throw_parse_error("unterminated quoted field");
      text += remaining_text_.substr(0, end);
      remaining_text_.remove_prefix(end + 1);
      if (!consume_char('"')) break;
      text += '"';
    }
    current_line_ += std::ranges::count(text, '\n');
    const std::string_view trailing_text = read_to_cell_end();
    if (is_in_data_rows_ && !trailing_text.empty())
      throw_parse_error("unexpected text after the closing quote of a quoted field");
    text += trailing_text;
    return std::string(trim(text));
  }

  std::string read_cell() {
    remaining_text_.remove_prefix(std::min(remaining_text_.find_first_not_of(' '), remaining_text_.size()));
    std::string cell = consume_char('"') ? read_quoted_cell() : std::string(read_to_cell_end());
    if (cell.starts_with('\'') && is_spreadsheet_formula(cell)) cell.erase(0, 1);
    return cell;
  }

  std::string_view remaining_text_;
  Table::Origin origin_;
  bool is_in_data_rows_ = false;
  size_t current_line_ = 1;
  size_t record_line_ = 0;
};

}  // namespace cxrsev
