// Assigns stratified, patient-disjoint train, validation and test splits, and samples subsets of a manifest.
#pragma once

#include <array>
#include <cstdint>

#include "cxrsev/formats/tables/table.hpp"

namespace cxrsev {

struct SplitSpec {
  std::array<double, 3> ratios{70, 15, 15};
  uint64_t seed = 42;
  bool group_by_patient = true;
  bool keep_test = false;         // keep the existing test rows, and split only the others
  bool replace_existing = false;  // allow an existing split to be discarded
  int fold_count = 0;             // if not 0, the number of folds in train and val; fold 1 is val
  int test_fold = 0;              // if not 0, the folds cover all rows; this fold is test, and the next is val
};

// Sets the `split` column, and `fold` if `spec.fold_count` is set. The result does not depend on the row order.
Table assign_splits(Table manifest, const SplitSpec& spec);

// Samples `count_per_class` rows of every label in each split, or as many as the split's rarest label has. The sample
// does not depend on the row order, and a larger count gives a superset.
Table sample_balanced_subset(const Table& manifest, size_t count_per_class, uint64_t seed);

// Samples `fraction` of each split's rows, rounded up. The sample does not depend on the row order, and a larger
// fraction gives a superset.
Table sample_split_fraction(const Table& manifest, double fraction, uint64_t seed);

// Returns each row's patient, or an empty string if it is unknown or only repeats the image's id or file name.
Strings get_known_patients(const Table& manifest);
size_t count_cross_split_patients(const Table& manifest);

}  // namespace cxrsev
