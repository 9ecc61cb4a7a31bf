#include "cxrsev/formats/tables/provenance.hpp"

#include <algorithm>

#include "cxrsev/core/error.hpp"
#include "cxrsev/core/hash.hpp"
#include "cxrsev/core/log.hpp"
#include "cxrsev/formats/tables/labels.hpp"

namespace cxrsev {
namespace {

constexpr size_t model_id_digit_count = 16;
constexpr std::string_view model_id_prefix = "m-";

// Checks the format, since another framework's table may have an unrelated `model_id` column.
bool is_model_id(const std::string& text) {
  return text.size() == model_id_prefix.size() + model_id_digit_count && text.starts_with(model_id_prefix) &&
         is_hexadecimal(std::string_view(text).substr(model_id_prefix.size()));
}

// Returns the distinct cells that are not blank. The common case of a constant column skips counting every cell.
Strings list_distinct_cells(const Table& table, const char* column) {
  if (!table.has_column(column) || table.size() == 0) return {};
  const Strings& cells = table.get_column(column);
  const bool is_uniform = std::ranges::adjacent_find(cells, std::not_equal_to()) == cells.end();
  return list_distinct_labels(is_uniform ? Strings{cells.front()} : cells);
}

}  // namespace

std::string format_model_id(const std::string& hex_digest) {
  return std::string(model_id_prefix) + hex_digest.substr(0, model_id_digit_count);
}

std::string combine_model_ids(const Strings& parts) {
  return contains(parts, "") ? "" : format_model_id(hash_bytes(join(parts)).to_hex());
}

std::string get_model_id(const Table& table) {
  if (!table.has_column(model_id_column) || contains(table.get_column(model_id_column), "")) return "";
  const Strings cells = list_distinct_cells(table, model_id_column);
  if (cells.empty() || !std::ranges::all_of(split_text(join(cells, "+"), '+'), is_model_id)) return "";
  return cells.size() == 1 ? cells.front() : combine_model_ids(cells);
}

Strings list_model_ids(const Table& table) {
  if (get_model_id(table).empty()) return {};
  return list_distinct_labels(split_text(join(list_distinct_cells(table, model_id_column), "+"), '+'));
}

void set_model_id(Table& table, const std::string& model_id) {
  if (!model_id.empty()) table.set_column(model_id_column, Strings(table.size(), model_id));
}

void check_same_model(const ModelReference& first, const ModelReference& second, std::string_view requirement) {
  if (first.model_id.empty() || second.model_id.empty()) {
    log_warning("{} records no model id, so it is assumed to come from the same model as {}",
                (first.model_id.empty() ? first : second).name, (first.model_id.empty() ? second : first).name);
  } else if (first.model_id != second.model_id) {
    throw InputError("{} and {} come from different models ({} and {}); {}", first.name, second.name, first.model_id,
                     second.model_id, requirement);
  }
}

std::string hash_manifest(const Table& manifest) {
  std::vector<Digest> row_hashes;
  for (const std::string& id : manifest.get_column(columns::id)) row_hashes.push_back(hash_bytes(id));
  Strings keys;
  std::ranges::transform(manifest.column_names(), std::back_inserter(keys), normalize_column_name);
  uint64_t hash_sum = 0;
  for (size_t column = 0; column < keys.size(); ++column) {
    const bool is_path = keys[column] == columns::path || keys[column] == columns::mask;
    const Digest key_hash = hash_bytes(keys[column]);
    for (size_t row = 0; row < manifest.size(); ++row) {
      std::string_view cell = manifest.get_column(column)[row];
      if (is_path) cell.remove_prefix(cell.rfind('/') + 1);
      if (!cell.empty()) hash_sum += extend_hash({.high = row_hashes[row].high, .low = key_hash.low}, cell).low;
    }
  }
  return fmt::format("c-{:016x}", hash_sum);
}

std::string get_manifest_hash(const Table& table) {
  const Strings hashes = list_distinct_cells(table, manifest_hash_column);
  return hashes.size() == 1 ? hashes.front() : "";
}

void record_manifest_hash(Table& manifest) {
  manifest.set_column(manifest_hash_column, Strings(manifest.size(), hash_manifest(manifest)));
}

}  // namespace cxrsev
