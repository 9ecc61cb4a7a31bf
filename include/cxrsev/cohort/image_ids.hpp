// Looks up per-image data, such as masks and embeddings, for rows whose ids may be pseudonyms.
#pragma once

#include <functional>

#include "cxrsev/core/io/files.hpp"
#include "cxrsev/formats/tables/table.hpp"

namespace cxrsev {

// Returns whether `id` has the format of the pseudonymous ids that `cxrsev index` creates: `i` and 16 hexadecimal
// digits.
bool is_pseudonymous_id(std::string_view id);

// Returns the lookup key of each row, which is its id by default. If the id is a pseudonym and `has_key(id)` is false,
// the key is the image's file name without the extension, provided that `has_key(name)` is true and the name is unique.
Strings resolve_lookup_keys(const Table& rows, const std::function<bool(const std::string&)>& has_key);

// Returns each row's mask under `directory`, by calling find_masks() with the keys from resolve_lookup_keys().
Strings find_row_masks(const fs::path& directory, const Table& rows);

}  // namespace cxrsev
