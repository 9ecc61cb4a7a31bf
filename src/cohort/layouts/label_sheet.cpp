// Labels the images of any directory tree from the spreadsheet that --labels names.
#include <algorithm>
#include <regex>

#include "cohort/indexing/image_entries.hpp"
#include "cohort/indexing/pseudonyms.hpp"
#include "cxrsev/cohort/image_files.hpp"
#include "cxrsev/core/error.hpp"
#include "cxrsev/core/log.hpp"
#include "cxrsev/formats/tables/csv.hpp"
#include "cxrsev/formats/tables/manifest.hpp"
#include "layout.hpp"

namespace cxrsev {
namespace {

constexpr const char* file_match_field = "file";
constexpr const char* patient_match_field = "PatientID";

// Returns the keys under which a sheet may list `image`.
Strings get_match_keys(const ImageEntry& image, const std::string& field) {
  if (field == file_match_field) {
    const fs::path stem = image.relative_path.parent_path() / get_image_id(image.path);
    return {image.relative_path.string(), stem.string(), image.path.filename().string(), get_image_id(image.path),
            image.path.string()};
  }
  const auto identifier = image.header.identifiers.find(field);
  return identifier == image.header.identifiers.end() || identifier->second.empty() ? Strings()
                                                                                    : Strings{identifier->second};
}

// Returns, for each image, the first sheet row that has one of its keys.
std::vector<std::optional<size_t>> match_sheet_rows(const std::vector<ImageEntry>& images, const Strings& keys,
                                                    const std::string& field) {
  const auto row_by_key = build_row_index(keys);
  std::vector<std::optional<size_t>> matches(images.size());
  for (size_t i = 0; i < images.size(); ++i) {
    for (const std::string& key : get_match_keys(images[i], field)) {
      if (!matches[i] && row_by_key.contains(key)) matches[i] = row_by_key.at(key);
    }
  }
  return matches;
}

bool has_matched_row(const std::vector<std::optional<size_t>>& matches) {
  return std::ranges::any_of(matches, [](const auto& row) { return row.has_value(); });
}

// Throws the InputError for a sheet that matches no image. The message shows an example key and an example file name.
// The key is shown only if its column name refers to images, since it may otherwise identify a patient.
[[noreturn]] void throw_unmatched_keys(const std::vector<ImageEntry>& images, const Strings& keys,
                                       const LabelSheetOptions& sheet, const Strings& fields) {
  const auto row_by_key = build_row_index(keys);
  bool lacks_leading_zeros = false;
  for (const std::string& field : fields) {
    for (const ImageEntry& image : images) {
      for (const std::string& key : get_match_keys(image, field)) {
        const size_t start = key.find_first_not_of('0');
        lacks_leading_zeros = lacks_leading_zeros ||
                              (start != std::string::npos && row_by_key.contains(std::string_view(key).substr(start)));
      }
    }
  }
  static const std::regex image_column_pattern(".*(file|image|img|path|uid).*");
  const bool may_identify_patient = !std::regex_match(normalize_column_name(sheet.key_column), image_column_pattern);
  throw InputError(
      "{}: no value of '{}'{} matches an image's file name, such as '{}', or its {}{}", sheet.file.string(),
      sheet.key_column, may_identify_patient || keys.empty() ? "" : ", such as '" + keys.front() + "',",
      images.front().relative_path.string(), join(dicom_identifier_names),
      lacks_leading_zeros ? ". They match without leading zeros, which a spreadsheet may have dropped" : "");
}

// Returns the field that the key column is named after, or else the only field that matches any image.
std::string select_match_field(const std::vector<ImageEntry>& images, const Strings& keys,
                               const LabelSheetOptions& sheet) {
  if (!sheet.match_field.empty()) return sheet.match_field;
  Strings fields{file_match_field};
  fields.insert(fields.end(), dicom_identifier_names.begin(), dicom_identifier_names.end());
  Strings matching_fields;
  std::vector<std::vector<std::optional<size_t>>> distinct_matches;
  for (const std::string& field : fields) {
    auto matches = match_sheet_rows(images, keys, field);
    if (!has_matched_row(matches)) continue;
    if (normalize_column_name(field) == normalize_column_name(sheet.key_column)) return field;
    if (std::ranges::count(distinct_matches, matches) > 0) continue;
    distinct_matches.push_back(std::move(matches));
    matching_fields.push_back(field);
  }
  if (matching_fields.size() == 1) return matching_fields.front();
  if (matching_fields.empty()) throw_unmatched_keys(images, keys, sheet, fields);
  throw InputError("{}: the values of '{}' match images in several ways ({}); choose one with --match",
                   sheet.file.string(), sheet.key_column, join(matching_fields));
}

std::string select_label_column(const Table& table, const LabelSheetOptions& sheet) {
  if (!sheet.label_column.empty()) return sheet.label_column;
  if (table.has_column(columns::label)) return columns::label;
  if (const Strings& names = table.column_names(); names.size() == 2)
    return names[normalize_column_name(names[0]) == normalize_column_name(sheet.key_column) ? 1 : 0];
  throw InputError("{} has no 'label' column; pass --label-column with one of: {}", table.file(),
                   join_truncated(table.column_names()));
}

// Returns each row's patient id as the sheet spells it, or blank.
Strings get_sheet_patient_ids(const Table& sheet_table) {
  Strings patient_ids = sheet_table.get_column_or_blank(sheet_table.has_column(columns::patient) ? columns::patient
                                                                                                 : patient_match_field);
  std::ranges::replace_if(patient_ids, is_missing, std::string());
  return patient_ids;
}

// Returns only the requested columns, since a hospital's sheet may contain names and dates. `keys` becomes `id`.
Table select_sheet_columns(const Table& sheet_table, const LabelSheetOptions& sheet, const Strings& keys) {
  Table table = sheet_table;
  for (const std::string& name : sheet_table.column_names()) table.remove_column(name);
  table.set_column(columns::label, sheet_table.get_column(select_label_column(sheet_table, sheet)));
  for (const char* name : {columns::split, columns::sex, columns::age, columns::view}) {
    if (sheet_table.has_column(name)) table.set_column(name, sheet_table.get_column(name));
  }
  if (sheet_table.has_column(columns::patient) || sheet_table.has_column(patient_match_field)) {
    Strings patients = get_sheet_patient_ids(sheet_table);
    unify_letter_case(patients);
    std::ranges::transform(patients, patients.begin(), create_patient_pseudonym);
    table.set_column(columns::patient, std::move(patients));
  }
  for (const std::string& name : sheet.kept_columns) {
    if (table.has_column(name) || contains({columns::id, columns::path}, normalize_column_name(name))) {
      throw InputError("--keep {}: the manifest already has a column of that name", name);
    }
    table.set_column(name, sheet_table.get_column(name));
  }
  table.set_column(columns::id, keys);
  return normalize_image_table(std::move(table));
}

void copy_sheet_row(ImageEntry& image, const Table& table, size_t row) {
  for (const std::string& name : table.column_names()) {
    if (name != columns::id && !table.get_column(name)[row].empty()) image.cells[name] = table.get_column(name)[row];
  }
  if (!image.cells.contains(columns::label))
    image.exclusion_reason = fmt::format("no label ({})", table.format_location(row));
}

// Sets each image's cells or its `exclusion_reason`, and returns the locations of the rows that match no image.
Strings assign_labels_from_sheet(std::vector<ImageEntry>& images, const LabelSheetOptions& sheet) {
  const Table sheet_table = read_csv(sheet.file, {sheet.key_column});
  Strings keys = sheet_table.get_column(sheet.key_column);
  for (std::string& key : keys) std::ranges::replace(key, '\\', '/');
  const std::string field = select_match_field(images, keys, sheet);
  log_info("matching '{}' to each image's {}", sheet.key_column, field == file_match_field ? "file name" : field);
  const auto matches = match_sheet_rows(images, keys, field);

  // The keys appear in messages below, so patient ids are pseudonymized first.
  const bool are_keys_patient_ids =
      has_matched_row(match_sheet_rows(images, keys, patient_match_field)) ||
      normalize_column_name(sheet.key_column) == normalize_column_name(patient_match_field);
  if (are_keys_patient_ids) std::ranges::transform(keys, keys.begin(), create_patient_pseudonym);
  const Table table = select_sheet_columns(sheet_table, sheet, keys);
  const auto row_by_key = build_row_index(table.get_column(columns::id));

  const Strings patient_ids = get_sheet_patient_ids(sheet_table);
  std::vector<const ImageEntry*> image_by_row(table.size());
  ValidationErrors errors;
  for (size_t i = 0; i < images.size(); ++i) {
    ImageEntry& image = images[i];
    const auto& match = matches[i];
    if (!match) {
      image.exclusion_reason = image.header_error.empty() ? "matches no row" : image.header_error;
      continue;
    }
    const size_t row = row_by_key.at(keys[*match]);
    if (field == file_match_field && image_by_row[row] != nullptr) {
      errors.add("{} is ambiguous: it matches {} and {}; include the directory in the key", table.format_location(row),
                 image_by_row[row]->relative_path.string(), image.relative_path.string());
    }
    image_by_row[row] = &image;
    image.sheet_patient_id = patient_ids[*match];
    copy_sheet_row(image, table, row);
  }
  errors.throw_if_any();

  Strings unmatched_rows;
  for (size_t row = 0; row < table.size(); ++row) {
    if (image_by_row[row] != nullptr) continue;
    unmatched_rows.push_back(
        are_keys_patient_ids ? table.format_location(row)
                             : fmt::format("{} ({})", table.format_location(row), table.get_column(columns::id)[row]));
  }
  return unmatched_rows;
}

bool has_label_sheet(const DirectoryIndexSpec& spec) { return !spec.label_sheet.file.empty(); }

DirectoryIndex read_label_sheet_layout(const DirectoryIndexSpec& spec) {
  std::vector<ImageEntry> images = scan_image_directory(spec.directory);
  Strings unmatched_rows = assign_labels_from_sheet(images, spec.label_sheet);
  DirectoryIndex index = build_labeled_index(std::move(images), spec);
  index.unmatched_rows = std::move(unmatched_rows);
  return index;
}

}  // namespace

// NOLINTNEXTLINE(misc-use-internal-linkage): declared in registry.cpp
DatasetLayout get_label_sheet_layout() {
  return {.name = "spreadsheet", .detect = has_label_sheet, .read = read_label_sheet_layout};
}

}  // namespace cxrsev
