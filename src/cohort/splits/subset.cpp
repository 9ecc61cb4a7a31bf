// Samples reproducible subsets of a manifest.
#include <algorithm>
#include <cmath>
#include <map>

#include "cxrsev/cohort/split.hpp"
#include "cxrsev/core/error.hpp"
#include "cxrsev/core/log.hpp"
#include "cxrsev/core/random.hpp"
#include "cxrsev/formats/tables/manifest.hpp"

namespace cxrsev {

namespace {

// Adds `count` of `rows` to `selected_rows`. Rows are ranked by a seeded hash of their id, so row order has no effect.
void sample_subset_rows(const RowIndices& rows, size_t count, const Strings& ids, uint64_t seed,
                        RowIndices& selected_rows) {
  std::vector<std::pair<uint64_t, size_t>> ranked_rows;
  for (const size_t row : rows) ranked_rows.emplace_back(derive_seed(seed, "subset " + ids[row]), row);
  std::ranges::sort(ranked_rows);
  for (size_t i = 0; i < count; ++i) selected_rows.push_back(ranked_rows[i].second);
  std::ranges::sort(selected_rows);
}

}  // namespace

Table sample_split_fraction(const Table& manifest, double fraction, uint64_t seed) {
  if (!(fraction > 0) || fraction > 1)
    throw InputError("--share must be greater than 0 and at most 1, not {}", fraction);
  const Strings splits = manifest.get_column_or_blank(columns::split);
  std::map<std::string, RowIndices> rows_by_split;
  for (size_t row = 0; row < splits.size(); ++row) rows_by_split[splits[row]].push_back(row);
  RowIndices selected_rows;
  for (const auto& [split, rows] : rows_by_split) {
    const double count = std::ceil(fraction * static_cast<double>(rows.size()) * (1 - 1e-12));
    sample_subset_rows(rows, static_cast<size_t>(count), manifest.get_column(columns::id), seed, selected_rows);
  }
  return manifest.select_rows(selected_rows);
}

Table sample_balanced_subset(const Table& manifest, size_t count_per_class, uint64_t seed) {
  const Strings& ids = manifest.get_column(columns::id);
  const Strings& labels = manifest.get_column(columns::label);
  const Strings splits = manifest.get_column_or_blank(columns::split);
  std::map<std::string, std::map<std::string, RowIndices>> groups;
  for (size_t row = 0; row < ids.size(); ++row) groups[splits[row]][labels[row]].push_back(row);

  RowIndices selected_rows;
  for (auto& [split, rows_by_label] : groups) {
    for (const std::string& label : list_distinct_labels(labels)) rows_by_label.try_emplace(label);
    const auto& [rarest_label, rarest_rows] =
        *std::ranges::min_element(rows_by_label, {}, [](const auto& entry) { return entry.second.size(); });
    const std::string source_name =
        split.empty() ? manifest.file() : fmt::format("the {} split of {}", split, manifest.file());
    if (rarest_rows.empty())
      throw InputError("{} has no '{}' image, so it cannot be balanced; pass --split to select one split", source_name,
                       rarest_label);
    const size_t sample_count = std::min(count_per_class, rarest_rows.size());
    if (sample_count < count_per_class)
      log_warning("{} has only {} '{}' images, so every class is limited to that count", source_name, sample_count,
                  rarest_label);
    for (const auto& [label, rows] : rows_by_label) sample_subset_rows(rows, sample_count, ids, seed, selected_rows);
  }
  return manifest.select_rows(selected_rows);
}

}  // namespace cxrsev
