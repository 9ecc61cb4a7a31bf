#include "cxrsev/cohort/leakage_checker.hpp"

#include <algorithm>
#include <numeric>

#include "cxrsev/cohort/split.hpp"
#include "cxrsev/core/error.hpp"
#include "cxrsev/core/log.hpp"
#include "cxrsev/formats/tables/manifest.hpp"
#include "cxrsev/formats/tables/provenance.hpp"

namespace cxrsev {

bool LeakageChecker::RecordedSplit::has_image(const std::string& id, const std::string& patient,
                                              const std::string& hash) const {
  // Short ids, such as 17, can collide across data sets, so they match only if the patient also matches.
  constexpr size_t min_distinctive_id_length = 12;
  if (hashes.contains(hash)) return true;
  const auto entry = patient_by_id.find(id);
  return entry != patient_by_id.end() &&
         (id.size() >= min_distinctive_id_length || (!patient.empty() && patient == entry->second));
}

bool LeakageChecker::RecordedSplit::may_have_patient(const std::string& id, const std::string& patient) const {
  return patients.contains(to_lower(patient)) || patient_by_id.contains(id);
}

void LeakageChecker::add_cohort(const Table& cohort) {
  const Strings& ids = cohort.get_column(columns::id);
  const std::vector<Split> splits = read_splits(cohort);
  const Strings patients = cohort.get_column_or_blank(columns::patient);
  const Strings hashes = cohort.get_column_or_blank(columns::hash);
  for (size_t row = 0; row < ids.size(); ++row) {
    if (splits[row] != Split::train && splits[row] != Split::val) continue;
    RecordedSplit& split = splits[row] == Split::train ? train_ : val_;
    split.patient_by_id[ids[row]] = patients[row];
    if (!patients[row].empty()) split.patients.insert(to_lower(patients[row]));
    if (!hashes[row].empty()) split.hashes.insert(hashes[row]);
  }
}

void LeakageChecker::mark_overlaps(Table& rows, const Strings& hashes) const {
  const Strings& ids = rows.get_column(columns::id);
  const std::vector<Split> splits = read_splits(rows);
  const Strings patients = rows.get_column_or_blank(columns::patient);
  Strings overlaps(rows.size());
  for (size_t row = 0; row < ids.size(); ++row) {
    const std::string hash = hashes.empty() ? "" : hashes[row];
    const bool is_test = splits[row] == Split::test;
    const bool is_val_image = val_.has_image(ids[row], patients[row], hash);
    const bool shares_patient =
        train_.may_have_patient(ids[row], patients[row]) || (is_test && val_.may_have_patient(ids[row], patients[row]));
    if (train_.has_image(ids[row], patients[row], hash)) {
      overlaps[row] = "train";
    } else if (is_val_image && (is_test || !shares_patient)) {
      overlaps[row] = "val";
    } else if (shares_patient) {
      overlaps[row] = "patient";
    }
  }
  rows.set_column(training_overlap_column, std::move(overlaps));
}

LeakageReport find_leakage(const Table& rows) {
  LeakageReport report;
  if (!rows.has_column(training_overlap_column) ||
      std::ranges::all_of(rows.get_column(training_overlap_column), &std::string::empty) ||
      get_split_name(rows) == "train") {
    report.held_out_rows.resize(rows.size());
    std::iota(report.held_out_rows.begin(), report.held_out_rows.end(), 0);
    return report;
  }
  const Strings& overlaps = rows.get_column(training_overlap_column);
  const std::vector<Split> splits = read_splits(rows);
  for (size_t row = 0; row < rows.size(); ++row) {
    const bool is_leaked = overlaps[row] == "train" || (overlaps[row] == "val" && splits[row] == Split::test);
    (is_leaked ? report.leaked_rows : report.held_out_rows).push_back(row);
    if (overlaps[row] == "patient") ++report.shared_patient_count;
  }
  return report;
}

Table select_held_out_rows(const Table& rows, bool exclude_leaked) {
  const LeakageReport report = find_leakage(rows);
  if (report.leaked_rows.empty()) return rows;
  const std::string overlap_message = fmt::format(
      "{} of the {} images ({} split of {}) were used in training: {}", report.leaked_rows.size(), rows.size(),
      get_split_name(rows), rows.file(), join_truncated(rows.select_rows(report.leaked_rows).get_column(columns::id)));
  if (report.held_out_rows.empty())
    throw InputError("{}.\nTo evaluate the training images, pass --split train", overlap_message);
  if (!exclude_leaked) throw InputError("{}.\n--leave-out-seen evaluates only the others", overlap_message);
  log_warning("{}; they are excluded", overlap_message);
  return rows.select_rows(report.held_out_rows);
}

double compute_shared_patient_fraction(const Table& manifest, const std::string& split) {
  const Strings patients = get_known_patients(manifest);
  const Strings splits = manifest.get_column_or_blank(columns::split);
  std::unordered_set<std::string_view> training_patients;
  for (size_t row = 0; row < splits.size(); ++row) {
    if (splits[row] == "train") training_patients.insert(patients[row]);
  }
  double known_count = 0;
  double shared_count = 0;
  for (size_t row = 0; row < splits.size(); ++row) {
    if (splits[row] != split || patients[row].empty()) continue;
    ++known_count;
    shared_count += training_patients.contains(patients[row]) ? 1 : 0;
  }
  return shared_count / known_count;
}

void check_compatible_splits(const std::vector<Table>& cohorts) {
  // Maps an image's (id, hash) to the (split, cohort) of its first occurrence.
  std::map<std::pair<std::string, std::string>, std::pair<std::string, const Table*>> first_occurrences;
  for (const Table& cohort : cohorts) {
    const Strings& ids = cohort.get_column(columns::id);
    const Strings& hashes = cohort.get_column(columns::hash);
    const Strings& splits = cohort.get_column(columns::split);
    for (size_t row = 0; row < ids.size(); ++row) {
      const auto& [split, first_cohort] =
          first_occurrences.try_emplace({ids[row], hashes[row]}, splits[row], &cohort).first->second;
      if (split == splits[row]) continue;
      throw InputError(
          "the branches' splits conflict: '{}' is in the {} split of {} and the {} split of {}. Train all three "
          "branches from one split manifest",
          ids[row], split, first_cohort->file(), splits[row], cohort.file());
    }
  }
}

}  // namespace cxrsev
