#include "cxrsev/formats/tables/splits.hpp"

#include <algorithm>
#include <array>
#include <map>

#include "cxrsev/core/error.hpp"
#include "cxrsev/formats/tables/labels.hpp"
#include "cxrsev/formats/tables/row_groups.hpp"

namespace cxrsev {
namespace {

constexpr std::array<std::string_view, 4> stored_split_names{"", "train", "val", "test"};

const std::map<std::string, std::string> split_name_aliases{{"train", "train"}, {"training", "train"}, {"val", "val"},
                                                            {"valid", "val"},   {"validation", "val"}, {"test", "test"},
                                                            {"testing", "test"}};

}  // namespace

std::string to_string(Split split) { return std::string(stored_split_names[static_cast<size_t>(split)]); }

Split parse_split(std::string_view name) {
  const auto match = std::ranges::find(stored_split_names, name);
  return match == stored_split_names.end() ? Split::none : static_cast<Split>(match - stored_split_names.begin());
}

std::vector<Split> read_splits(const Table& table) {
  std::vector<Split> splits(table.size(), Split::none);
  if (table.has_column(columns::split))
    std::ranges::transform(table.get_column(columns::split), splits.begin(), parse_split);
  return splits;
}

bool has_split(const Table& table, Split split) {
  return table.has_column(columns::split) && contains(table.get_column(columns::split), to_string(split));
}

std::optional<std::string> normalize_split_alias(std::string_view text) {
  const auto alias = split_name_aliases.find(to_lower(text));
  if (alias == split_name_aliases.end()) return std::nullopt;
  return alias->second;
}

std::string get_split_name(const Table& table) {
  const ValueCounts splits = count_values(table.get_column_or_blank(columns::split));
  return splits.size() == 1 && splits.begin()->second == table.size() ? splits.begin()->first : "all";
}

SplitRows select_split(const Table& table, const std::string& requested_split) {
  const Strings splits = table.get_column_or_blank(columns::split);
  const Strings available_splits = list_distinct_labels(splits);
  if (requested_split == "all" || (requested_split.empty() && available_splits.empty())) {
    return {.name = get_split_name(table), .table = table};
  }
  const std::string default_split = available_splits.size() == 1 ? available_splits.front() : to_string(Split::val);
  const std::string name = requested_split.empty() ? default_split : requested_split;
  RowIndices rows;
  for (size_t row = 0; row < splits.size(); ++row) {
    if (splits[row] == name) rows.push_back(row);
  }
  if (rows.empty()) {
    throw InputError("{} has no rows in the '{}' split; {}", table.file(), name,
                     available_splits.empty() ? "it has not been split (see cxrsev split)"
                                              : "choose with --split among: " + join(available_splits));
  }
  return {.name = name, .table = table.select_rows(rows)};
}

void set_validation_fold(Table& manifest, int fold) {
  const Strings& folds = manifest.get_column(columns::fold);
  const std::string validation_fold = std::to_string(fold);
  if (!contains(folds, validation_fold)) throw InputError("{} has no rows in fold {}", manifest.file(), fold);
  Strings splits = manifest.get_column_or_blank(columns::split);
  for (size_t row = 0; row < folds.size(); ++row) {
    if (folds[row].empty() || parse_split(splits[row]) == Split::test) continue;
    splits[row] = to_string(folds[row] == validation_fold ? Split::val : Split::train);
  }
  manifest.set_column(columns::split, std::move(splits));
}

}  // namespace cxrsev
