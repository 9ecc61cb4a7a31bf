// Reads Per-COVID-19: each split has a directory of CT slices and a headerless CSV file of name, percentage and
// subject.
#include <algorithm>

#include "cxrsev/cohort/image_files.hpp"
#include "cxrsev/core/error.hpp"
#include "cxrsev/core/log.hpp"
#include "cxrsev/formats/tables/csv.hpp"
#include "cxrsev/formats/tables/manifest.hpp"
#include "layout.hpp"

namespace cxrsev {
namespace {

constexpr const char* per_covid_modality = "CT";

// File names and subject numbers restart in each split, so both are prefixed with the split's name.
void add_per_covid_split(const fs::path& directory, const std::string& name, DirectoryIndex& index) {
  const std::string split = to_lower(name);
  const Table sheet = normalize_image_table(read_headerless_csv(
      index.sheet_files.emplace_back(directory / (name + ".csv")), {columns::id, "percentage", columns::patient}));
  Strings ids;
  for (const std::string& file : sheet.get_column(columns::id)) ids.push_back(get_image_id(file));
  const Paths files = find_images_by_id(directory / name, ids);
  const OptionalNumbers percentages = sheet.parse_numeric_column("percentage");
  for (size_t row = 0; row < ids.size(); ++row) {
    const double percentage = percentages[row].value_or(-1);
    if (percentage < 0 || percentage > 100)
      throw InputError("{}: the second cell must be a percentage from 0 to 100, got '{}'{}", sheet.format_location(row),
                       sheet.get_column("percentage")[row],
                       split == "test" ? "; if the test slices have no labels, remove the file" : "");
    const std::string& subject = sheet.get_column(columns::patient)[row];
    index.manifest.add_row({fmt::format("{}-{}", split, ids[row]), files[row].string(), split,
                            subject.empty() ? "" : fmt::format("{}-{}", split, subject), format_number(percentage),
                            per_covid_modality});
  }
  const auto row_by_id = build_row_index(ids);
  for (const fs::path& file : list_image_files(directory / name)) {
    if (!row_by_id.contains(get_image_id(file)))
      index.excluded_files.add_row({file.lexically_relative(directory).string(), "matches no row"});
  }
}

// The public release has no Test.csv, so its test slices have neither a percentage nor a patient.
void add_unlabeled_test_split(const fs::path& directory, DirectoryIndex& index) {
  Strings names;
  for (const fs::path& file : list_image_files(directory)) names.push_back(get_image_id(file));
  const Paths files = find_images_by_id(directory, names);  // throws on duplicate file names
  for (size_t i = 0; i < files.size(); ++i)
    index.manifest.add_row({"test-" + names[i], files[i].string(), "test", "", "", per_covid_modality});
  log_info("there is no Test.csv, so the {} test slices are listed without a percentage", files.size());
}

// Requires Train.csv, and a Train directory with no images in subdirectories.
bool is_per_covid_directory(const DirectoryIndexSpec& spec) {
  const fs::path directory = resolve_path(spec.directory);
  const fs::path train_directory = directory / "Train";
  return file_exists(directory / "Train.csv") && fs::is_directory(train_directory) &&
         std::ranges::all_of(list_image_files(train_directory),
                             [&](const fs::path& file) { return file.parent_path() == train_directory; });
}

DirectoryIndex read_per_covid(const DirectoryIndexSpec& spec) {
  const fs::path directory = resolve_path(spec.directory);
  DirectoryIndex index{
      .manifest = Table({columns::id, columns::path, columns::split, columns::patient, "percentage", "modality"})};
  for (const std::string name : {"Train", "Val", "Test"}) {
    if (file_exists(directory / (name + ".csv"))) {
      add_per_covid_split(directory, name, index);
    } else if (name == "Test" && fs::is_directory(directory / name)) {
      add_unlabeled_test_split(directory / name, index);
    } else if (fs::exists(directory / name)) {
      index.excluded_files.add_row({name, fmt::format("there is no {}.csv", name)});
    }
  }
  return index;
}

}  // namespace

// NOLINTNEXTLINE(misc-use-internal-linkage): declared in registry.cpp
DatasetLayout get_per_covid_layout() {
  return {.name = "per_covid", .detect = is_per_covid_directory, .read = read_per_covid};
}

}  // namespace cxrsev
