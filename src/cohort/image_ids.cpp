#include "cxrsev/cohort/image_ids.hpp"

#include <set>

#include "cxrsev/cohort/image_files.hpp"
#include "cxrsev/cohort/regions.hpp"
#include "cxrsev/core/text.hpp"
#include "cxrsev/formats/tables/manifest.hpp"

namespace cxrsev {

bool is_pseudonymous_id(std::string_view id) {
  constexpr size_t digit_count = 16;
  return id.size() == 1 + digit_count && id.front() == 'i' && is_hexadecimal(id.substr(1));
}

Strings resolve_lookup_keys(const Table& rows, const std::function<bool(const std::string&)>& has_key) {
  Strings file_names = rows.get_column_or_blank(columns::path);
  for (std::string& name : file_names) name = get_image_id(name);
  const ValueCounts name_counts = count_values(file_names);
  Strings keys = rows.get_column(columns::id);
  for (size_t row = 0; row < keys.size(); ++row) {
    const std::string& name = file_names[row];
    if (is_pseudonymous_id(keys[row]) && !has_key(keys[row]) && !name.empty() && name_counts.at(name) == 1 &&
        has_key(name))
      keys[row] = name;
  }
  return keys;
}

Strings find_row_masks(const fs::path& directory, const Table& rows) {
  std::set<std::string> mask_names;
  for (const fs::path& file : list_image_files(directory)) mask_names.insert(get_image_id(file));
  const auto has_mask = [&](const std::string& key) {
    return mask_names.contains(key) || mask_names.contains(key + "_mask");
  };
  return find_masks(directory, resolve_lookup_keys(rows, has_mask));
}

}  // namespace cxrsev
