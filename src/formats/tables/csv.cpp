#include "cxrsev/formats/tables/csv.hpp"

#include <algorithm>
#include <map>

#include "csv_record_reader.hpp"
#include "cxrsev/core/error.hpp"

namespace cxrsev {
namespace {

constexpr uint64_t max_csv_bytes = 1000 * megabyte;
constexpr size_t max_csv_cell_count = 200'000'000;
constexpr size_t max_csv_preamble_line_count = 20;

// Returns the byte length of the UTF-8 sequence at the start of `text`, or 0 if it is malformed. NUL counts as
// malformed, since it indicates UTF-16 or binary data.
size_t get_utf8_sequence_length(std::string_view text) {
  const auto lead_byte = static_cast<unsigned char>(text[0]);
  if (lead_byte < 0x80) return lead_byte == 0 ? 0 : 1;
  if (lead_byte < 0xC2 || lead_byte > 0xF4) return 0;
  const size_t length = 2 + (lead_byte >= 0xE0 ? 1 : 0) + (lead_byte >= 0xF0 ? 1 : 0);
  const auto is_continuation_byte = [](char c) { return (static_cast<unsigned char>(c) & 0xC0) == 0x80; };
  return text.size() >= length && std::ranges::all_of(text.substr(1, length - 1), is_continuation_byte) ? length : 0;
}

void check_utf8(std::string_view text, const std::string& file) {
  for (size_t offset = 0; offset < text.size();) {
    const size_t length = get_utf8_sequence_length(text.substr(offset));
    if (length == 0) {
      throw InputError("{}, line {}: invalid UTF-8; save the table as \"CSV UTF-8\"", file,
                       1 + std::ranges::count(text.substr(0, offset), '\n'));
    }
    offset += length;
  }
}

std::string_view strip_byte_order_mark(std::string_view text) {
  return text.substr(text.starts_with("\xEF\xBB\xBF") ? 3 : 0);
}

struct CsvHeader {
  Strings column_names;
  CsvRecordReader reader;  // positioned at the first data row
};

CsvHeader find_csv_header(std::string_view text, const std::string& file, const Strings& key_columns) {
  Strings keys;
  for (const std::string& name : key_columns) keys.push_back(normalize_column_name(name));
  const auto is_key = [&](const std::string& cell) { return contains(keys, normalize_column_name(cell)); };

  std::optional<CsvHeader> widest_header;
  std::string syntax_error;
  for (const char delimiter : {',', ';', '\t'}) {
    CsvRecordReader reader(text, {.file = file, .delimiter = delimiter});
    try {
      Strings cells;
      for (size_t record_index = 0; record_index <= max_csv_preamble_line_count && reader.read_record(cells);
           ++record_index) {
        if (std::ranges::none_of(cells, is_key)) continue;
        if (!widest_header || cells.size() > widest_header->column_names.size())
          widest_header = CsvHeader{.column_names = cells, .reader = reader};
        break;
      }
    } catch (const InputError& error) {
      // Wrong delimiters cause syntax errors, so this one is reported only if every delimiter fails.
      if (syntax_error.empty()) syntax_error = fmt::format(" ({})", error.what());
    }
  }
  if (widest_header) return *widest_header;
  if (trim(text).empty()) throw InputError("{} is empty", file);
  throw InputError("{} has no header row with a '{}' column, delimited by commas, semicolons or tabs{}", file,
                   key_columns.front(), syntax_error);
}

void append_csv_cell(std::string& csv_text, const std::string& cell) {
  const bool needs_quotes = cell.find_first_of(",;\t\"\r\n") != std::string::npos;
  if (needs_quotes) csv_text += '"';
  if (is_spreadsheet_formula(cell)) csv_text += '\'';
  for (const char c : cell) {
    if (c == '"') csv_text += '"';
    csv_text += c;
  }
  if (needs_quotes) csv_text += '"';
}

Table read_csv_rows(CsvHeader header) {
  auto& [column_names, reader] = header;
  // Unnamed columns include the index that pandas writes and a spreadsheet's empty first column.
  Strings unnamed_columns;
  for (size_t i = 0; i < column_names.size(); ++i) {
    if (column_names[i].empty()) unnamed_columns.push_back(column_names[i] = fmt::format("column_{}", i + 1));
  }

  Table table(column_names, reader.origin());
  reader.begin_data_rows();
  for (Strings cells; reader.read_record(cells);) {
    if (cells == column_names) continue;  // concatenated files repeat the header
    if (cells.size() > column_names.size()) {
      reader.throw_parse_error(
          fmt::format("{} cells, but the header has {}; quote any cell that contains the delimiter", cells.size(),
                      column_names.size()));
    }
    if (table.size() * column_names.size() > max_csv_cell_count)
      reader.throw_parse_error(fmt::format("the table exceeds the limit of {} cells", max_csv_cell_count));
    table.add_row(std::move(cells), reader.record_line());
  }
  for (const std::string& name : unnamed_columns) {
    if (std::ranges::all_of(table.get_column(name), &std::string::empty)) table.remove_column(name);
  }
  return table;
}

}  // namespace

Table parse_csv(std::string_view text, const std::string& file, const Strings& key_columns) {
  check_utf8(text, file);
  return read_csv_rows(find_csv_header(strip_byte_order_mark(text), file, key_columns));
}

Table read_csv_with_duplicate_columns(const fs::path& path, const Strings& key_columns) {
  const std::string text = read_file(path, max_csv_bytes);
  check_utf8(text, path.string());
  CsvHeader header = find_csv_header(strip_byte_order_mark(text), path.string(), key_columns);
  std::map<std::string, int> occurrence_counts;
  for (std::string& name : header.column_names) {
    if (const int duplicate_index = occurrence_counts[normalize_column_name(name)]++;
        duplicate_index > 0 && !name.empty())
      name += fmt::format(".{}", duplicate_index);
  }
  return read_csv_rows(header);
}

Table read_headerless_csv(const fs::path& path, const Strings& column_names) {
  const std::string text = read_file(path, max_csv_bytes);
  check_utf8(text, path.string());
  const size_t delimiter_index = text.find_first_of(",;\t\n");
  const char delimiter =
      delimiter_index == std::string::npos || text[delimiter_index] == '\n' ? ',' : text[delimiter_index];
  return read_csv_rows({column_names, {strip_byte_order_mark(text), {.file = path.string(), .delimiter = delimiter}}});
}

Table read_csv(const fs::path& path, const Strings& key_columns) {
  return parse_csv(read_file(path, max_csv_bytes), path.string(), key_columns);
}

Strings read_csv_header(const fs::path& path, const Strings& key_columns) {
  const InputFile file(path);
  const std::string file_prefix = file.read(0, std::min(file.size(), megabyte / 10));
  try {
    return find_csv_header(strip_byte_order_mark(file_prefix), path.string(), key_columns).column_names;
  } catch (const InputError&) {
    return {};
  }
}

std::string format_csv(const Table& table) {
  std::string csv_text;
  const size_t column_count = table.column_names().size();
  for (size_t line = 0; line <= table.size(); ++line) {
    for (size_t i = 0; i < column_count; ++i) {
      append_csv_cell(csv_text, line == 0 ? table.column_names()[i] : table.get_column(i)[line - 1]);
      csv_text += i + 1 < column_count ? ',' : '\n';
    }
  }
  return csv_text;
}

void write_csv(const fs::path& path, const Table& table) { write_file(path, format_csv(table)); }

}  // namespace cxrsev
