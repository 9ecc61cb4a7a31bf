#include "stored_predictions.hpp"

#include <algorithm>

#include "cxrsev/cohort/leakage_checker.hpp"
#include "cxrsev/core/log.hpp"
#include "cxrsev/formats/tables/manifest.hpp"

namespace cxrsev {

Strings list_reported_splits(const Table& predictions) {
  Strings splits = list_distinct_labels(predictions.get_column_or_blank(columns::split));
  if (splits.size() > 1) std::erase(splits, to_string(Split::train));
  return splits.empty() ? Strings{"all"} : splits;
}

std::string warn_table_excluded(const StoredPredictions& stored, const std::string& reason) {
  log_warning("{} is excluded from the report: {}", stored.name, reason);
  for (const std::string& split : list_reported_splits(stored.table)) {
    const size_t leaked_count = find_leakage(select_split(stored.table, split).table).leaked_rows.size();
    if (leaked_count > 0)
      return fmt::format("{} is excluded, because {} images of its {} split were used in training.", stored.name,
                         leaked_count, split);
  }
  return stored.name + " is excluded, because cxrsev evaluate rejects it with the default options.";
}

const StoredRun* find_stored_run(const std::vector<StoredRun>& runs, const std::string& run_name) {
  const auto match = std::ranges::find(runs, run_name, [](const StoredRun& run) { return run.model.name; });
  return match == runs.end() ? nullptr : &*match;
}

}  // namespace cxrsev
