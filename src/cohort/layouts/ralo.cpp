// Reads RALO, in which record i of the metadata sheet holds two radiologists' scores for the image i.jpg.
#include <algorithm>

#include "cxrsev/cohort/image_files.hpp"
#include "cxrsev/cohort/split.hpp"
#include "cxrsev/core/error.hpp"
#include "cxrsev/core/log.hpp"
#include "cxrsev/formats/tables/csv.hpp"
#include "cxrsev/formats/tables/manifest.hpp"
#include "cxrsev/formats/tables/regression_predictions.hpp"
#include "layout.hpp"

namespace cxrsev {
namespace {

constexpr const char* ralo_sheet_name = "ralo-dataset-metadata.csv";

// Returns the two readers' scores. Throws InputError for a score outside 0 to `max_score`.
std::array<OptionalNumbers, 2> parse_reader_scores(const Table& sheet, const std::string& column, double max_score) {
  std::array reader_scores{sheet.parse_numeric_column(column), sheet.parse_numeric_column(column + ".1")};
  ValidationErrors errors;
  for (const OptionalNumbers& scores : reader_scores) {
    for (size_t row = 0; row < scores.size(); ++row) {
      const double score = scores[row].value_or(0);
      if (score < 0 || score > max_score)
        errors.add("{}: {} is {}, but must be from 0 to {}", sheet.format_location(row), column, score, max_score);
    }
  }
  errors.throw_if_any();
  return reader_scores;
}

// Returns the mean score of each row, or no value if either reader's score is missing.
OptionalNumbers average_reader_scores(const std::array<OptionalNumbers, 2>& reader_scores) {
  OptionalNumbers means(reader_scores[0].size());
  for (size_t row = 0; row < means.size(); ++row) {
    const auto& [first, second] = std::tie(reader_scores[0][row], reader_scores[1][row]);
    if (first && second) means[row] = (*first + *second) / 2;
  }
  return means;
}

void add_ralo_score_columns(Table& manifest, const Table& sheet, const std::string& target, const std::string& scale) {
  const auto totals = parse_reader_scores(sheet, "Total " + scale, 8);
  manifest.set_column(target, average_reader_scores(totals));
  manifest.set_column(target + "_right", average_reader_scores(parse_reader_scores(sheet, "Right " + scale, 4)));
  manifest.set_column(target + "_left", average_reader_scores(parse_reader_scores(sheet, "Left " + scale, 4)));
  manifest.set_column(target + "_reader1", totals[0]);
  manifest.set_column(target + "_reader2", totals[1]);
}

// Warns about totals with a blank per-lung score, which the source spreadsheet summed as 0. The published results
// include such totals, so they are kept.
void warn_about_unscored_lungs(const Table& manifest) {
  Strings ids;
  for (size_t row = 0; row < manifest.size(); ++row) {
    const auto is_blank = [&](const char* column) { return manifest.get_column(column)[row].empty(); };
    if (std::ranges::any_of(std::array{"extent_right", "extent_left", "opacity_right", "opacity_left"}, is_blank))
      ids.push_back(manifest.get_column(columns::id)[row]);
  }
  if (!ids.empty())
    log_warning("a reader left a lung's score blank, so these totals may be too low: {}", join_truncated(ids));
}

// Throws InputError if a numbered image has no record, since deleting one shifts the scores of every later image.
void require_record_for_each_image(const Table& sheet, const fs::path& image_directory, const Strings& ids) {
  const auto row_by_id = build_row_index(ids);
  for (const fs::path& file : list_image_files(image_directory)) {
    if (row_by_id.contains(get_image_id(file)) || !parse_number(get_image_id(file))) continue;
    throw InputError(
        "{} has {} records, indexed from 0, so there is none for {}; all of its rows must be present, in the original "
        "order",
        sheet.file(), ids.size(), file.string());
  }
}

// Throws InputError if `sheet` is sorted by a column, since records are matched to images by row index. The published
// sheet is unsorted, and a sheet of at least `min_record_count` records is never sorted by chance.
void require_unsorted_sheet(const Table& sheet) {
  constexpr size_t min_record_count = 200;
  constexpr size_t min_value_count = 50;
  if (sheet.size() < min_record_count) return;
  for (const std::string& name : sheet.column_names()) {
    std::vector<std::pair<std::optional<double>, std::string>> values;
    const Strings& cells = sheet.get_column(name);
    for (const std::string& cell : cells) {
      if (!cell.empty()) values.emplace_back(parse_number(cell), to_lower(cell));
    }
    if (values.size() < min_value_count || values.front() == values.back()) continue;
    // Sorting by a sparse column, such as the notes, gathers its blank cells at one end.
    const bool has_contiguous_blanks = cells.size() - values.size() >= min_value_count &&
                                       (std::ranges::is_partitioned(cells, &std::string::empty) ||
                                        std::ranges::is_partitioned(cells, std::not_fn(&std::string::empty)));
    const auto get_text = [](const auto& value) -> const std::string& { return value.second; };
    const auto is_monotonic = [&](auto projection) {
      return std::ranges::is_sorted(values, {}, projection) ||
             std::ranges::is_sorted(values, std::greater(), projection);
    };
    // A column of row numbers in the original order does not indicate sorting.
    const bool is_row_index = values.front().first <= 1 && values.front().first >= 0 &&
                              values.back().first >= static_cast<double>(sheet.size() - 1);
    if (has_contiguous_blanks || (!is_row_index && (is_monotonic(std::identity()) || is_monotonic(get_text)))) {
      throw InputError("{} has been sorted by {}, so record i no longer describes i.jpg; restore the original file",
                       sheet.file(), name);
    }
  }
}

Strings read_published_splits(const fs::path& file, const Strings& ids) {
  const Table test_indices = read_headerless_csv(file, {"index"});
  const auto row_by_id = build_row_index(ids);
  Strings splits(ids.size(), "train");
  size_t record_index = 0;
  for (const double index : read_required_numbers(test_indices, "index")) {
    const auto row = row_by_id.find(format_number(index));
    if (row == row_by_id.end())
      throw InputError("{}: there is no image {}", test_indices.format_location(record_index), index);
    splits[row->second] = "test";
    ++record_index;
  }
  if (record_index == 0) throw InputError("{} is empty", file.string());
  return splits;
}

bool has_ralo_sheet(const DirectoryIndexSpec& spec) {
  return file_exists(resolve_path(spec.directory) / ralo_sheet_name);
}

DirectoryIndex read_ralo(const DirectoryIndexSpec& spec) {
  const fs::path directory = resolve_path(spec.directory);
  const fs::path sheet_file = directory / ralo_sheet_name;
  const Table sheet = read_csv_with_duplicate_columns(sheet_file, {"Subject_ID"});
  Strings ids;
  while (ids.size() < sheet.size()) ids.push_back(std::to_string(ids.size()));
  const fs::path image_directory = directory / "CXR_images_scored";
  require_record_for_each_image(sheet, image_directory, ids);
  require_unsorted_sheet(sheet);

  DirectoryIndex index{.manifest = create_manifest_from_files(find_images_by_id(image_directory, ids)),
                       .sheet_files = {sheet_file}};
  index.manifest.set_column(columns::patient, sheet.get_column("Subject_ID"));
  add_ralo_score_columns(index.manifest, sheet, "extent", "GEOGRAPHIC");
  add_ralo_score_columns(index.manifest, sheet, "opacity", "OPACITY");
  warn_about_unscored_lungs(index.manifest);
  if (const fs::path test_ids_file = directory / "test_ids.txt"; file_exists(test_ids_file)) {
    index.sheet_files.push_back(test_ids_file);
    index.manifest.set_column(columns::split, read_published_splits(test_ids_file, ids));
    index.manifest = assign_splits(index.manifest, {.ratios = {85, 15, 0}, .keep_test = true});
  } else {
    log_warning("there is no {}, so the split is random by patient, and is not the published one",
                test_ids_file.string());
    index.manifest = assign_splits(index.manifest, {});
  }
  return index;
}

}  // namespace

// NOLINTNEXTLINE(misc-use-internal-linkage): declared in registry.cpp
DatasetLayout get_ralo_layout() { return {.name = "ralo", .detect = has_ralo_sheet, .read = read_ralo}; }

}  // namespace cxrsev
