// Finds the images that a model was trained or validated on, and those that share a patient with them.
#pragma once

#include <unordered_map>
#include <unordered_set>

#include "cxrsev/formats/tables/table.hpp"

namespace cxrsev {

// Call add_cohort() for each training cohort, and then mark_overlaps(). An image is identified by its `hash` cell or,
// in case it was converted after training, by its id. A test row is compared with the train and val splits, and any
// other row with the train split.
class LeakageChecker {
 public:
  // Records the rows of the train and val splits. `patient` and `hash` are optional columns.
  void add_cohort(const Table& cohort);

  // Sets the `training_overlap` column: "train" or "val" for an image of that split, "patient" for a different image of
  // a patient in a compared split, and otherwise blank. `hashes` has one cell per row, or is empty.
  void mark_overlaps(Table& rows, const Strings& hashes = {}) const;

 private:
  struct RecordedSplit {
    std::unordered_set<std::string> hashes;
    std::unordered_set<std::string> patients;
    std::unordered_map<std::string, std::string> patient_by_id;

    bool has_image(const std::string& id, const std::string& patient, const std::string& hash) const;
    bool may_have_patient(const std::string& id, const std::string& patient) const;
  };

  RecordedSplit train_;
  RecordedSplit val_;
};

struct LeakageReport {
  RowIndices leaked_rows;
  RowIndices held_out_rows;         // the rows that are not leaked
  size_t shared_patient_count = 0;  // held-out rows whose patient was in training
};

// Reads the `training_overlap` column. Reports no leaks if the column is absent, or if `rows` is only the train split,
// where overlap is expected.
LeakageReport find_leakage(const Table& rows);

// Returns the held-out rows. Throws InputError if any row is leaked, unless `exclude_leaked` is set and at least one
// row is held out.
Table select_held_out_rows(const Table& rows, bool exclude_leaked);

// Returns the fraction of a split's images whose patient is in the train split, or NaN if none has a known patient.
double compute_shared_patient_fraction(const Table& manifest, const std::string& split);

// Throws if an image is in the train split of one cohort and in the val split of another.
void check_compatible_splits(const std::vector<Table>& cohorts);

}  // namespace cxrsev
