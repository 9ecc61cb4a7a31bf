// Parses the `split` column, and selects the rows of a split.
#pragma once

#include "cxrsev/formats/tables/table.hpp"

namespace cxrsev {

// `none` is a blank cell, or the selection "all".
enum class Split { none, train, val, test };

// Returns the name that files store: "train", "val", "test", or an empty string for `none`.
std::string to_string(Split split);

// Returns the split with this stored name, or `none` for any other text. read_image_table() normalizes other spellings.
Split parse_split(std::string_view name);

// Returns each row's split. All are `none` if the table has no `split` column.
std::vector<Split> read_splits(const Table& table);

bool has_split(const Table& table, Split split);

inline const Strings split_names{"train", "val", "test"};

// Returns the stored name for an alias in a cell or directory name, such as "Validation", or nullopt if it is unknown.
std::optional<std::string> normalize_split_alias(std::string_view text);

struct SplitRows {
  std::string name;
  Table table;
};

// Returns the rows of `requested_split`, which is a split name, "all" or empty. Empty selects the table's only split,
// `val` if it has several, or all rows if it has none. Throws an InputError if the split has no rows.
SplitRows select_split(const Table& table, const std::string& requested_split);
// Returns the split name if all rows have the same one, else "all".
std::string get_split_name(const Table& table);

// Makes `fold` the validation split and the other folds the training split.
void set_validation_fold(Table& manifest, int fold);

}  // namespace cxrsev
