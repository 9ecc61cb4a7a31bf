#include "cxrsev/cohort/metadata.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "cxrsev/core/error.hpp"
#include "cxrsev/core/json.hpp"
#include "cxrsev/core/log.hpp"
#include "cxrsev/formats/tables/manifest.hpp"

namespace cxrsev {
namespace {

const Strings patient_metadata_columns{columns::patient, columns::sex, columns::age, columns::view};

// An entry's `img_id` is the NIH file name, PATIENT_STUDY.png.
Table read_nih_mapping(const fs::path& path) {
  Table table({"id", "patient"}, {.file = path.string()});
  for (const Json& entry : read_json(path)) {
    const std::string nih_name = entry.contains("img_id") ? format_json_unquoted(entry["img_id"]) : "";
    const size_t digit_count = nih_name.find_first_not_of("0123456789");
    if (!entry.contains("subset_img_id") || digit_count == 0 || digit_count == std::string::npos ||
        nih_name[digit_count] != '_') {
      throw InputError(
          "{}: entry {} is invalid; expected RSNA's mapping, a list of objects with subset_img_id and an img_id "
          "such as 00000013_005.png",
          path.string(), table.size() + 1);
    }
    const size_t leading_zero_count = std::min(nih_name.find_first_not_of('0'), digit_count - 1);
    table.add_row({format_json_unquoted(entry["subset_img_id"]),
                   nih_name.substr(leading_zero_count, digit_count - leading_zero_count)});
  }
  return normalize_image_table(std::move(table));
}

}  // namespace

Table read_patient_metadata(const fs::path& path) {
  Table table = to_lower(path.extension().string()) == ".json" ? read_nih_mapping(path) : read_image_table(path);
  if (std::ranges::none_of(patient_metadata_columns, [&](const std::string& name) { return table.has_column(name); })) {
    throw InputError("{} has none of the columns {}", path.string(), join(patient_metadata_columns));
  }
  return table;
}

void join_patient_metadata(Table& manifest, const Table& metadata) {
  const auto row_by_id = build_row_index(metadata.get_column(columns::id));
  const Strings ids = manifest.get_column(columns::id);
  Strings unmatched_ids;
  std::ranges::copy_if(ids, std::back_inserter(unmatched_ids),
                       [&](const std::string& id) { return !row_by_id.contains(id); });
  if (unmatched_ids.size() == ids.size()) {
    throw InputError("no id in {} matches an image id, such as '{}'", metadata.file(), ids.front());
  }
  if (!unmatched_ids.empty()) log_warning("{} has no row for: {}", metadata.file(), join_truncated(unmatched_ids));

  for (const std::string& name : patient_metadata_columns) {
    if (!metadata.has_column(name)) continue;
    const Strings& metadata_cells = metadata.get_column(name);
    Strings cells = manifest.get_column_or_blank(name);
    for (size_t i = 0; i < ids.size(); ++i) {
      const auto row = row_by_id.find(ids[i]);
      if (row != row_by_id.end() && !metadata_cells[row->second].empty()) cells[i] = metadata_cells[row->second];
    }
    manifest.set_column(name, std::move(cells));
  }
}

}  // namespace cxrsev
