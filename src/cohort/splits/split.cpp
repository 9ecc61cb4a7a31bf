#include "cxrsev/cohort/split.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>
#include <utility>

#include "cxrsev/cohort/image_files.hpp"
#include "cxrsev/core/error.hpp"
#include "cxrsev/core/log.hpp"
#include "cxrsev/core/random.hpp"
#include "cxrsev/formats/tables/manifest.hpp"
#include "partition.hpp"

namespace cxrsev {
namespace {

void check_split_spec(const Table& manifest, const SplitSpec& spec) {
  const auto [train, val, test] = spec.ratios;
  const double sum = train + val + test;
  if (train <= 0 || val < 0 || test < 0 || (std::abs(sum - 100) > 0.5 && std::abs(sum - 1) > 0.005)) {
    throw InputError("--ratios must be training, validation and test percentages that sum to 100, not {},{},{}", train,
                     val, test);
  }
  if (spec.fold_count < 0 || spec.fold_count == 1 || spec.fold_count > 1000) {
    throw InputError("--folds must be from 2 to 1000, not {}", spec.fold_count);
  }
  if (spec.test_fold > 0 && (spec.fold_count < 3 || spec.test_fold > spec.fold_count || spec.keep_test)) {
    throw InputError(
        "--test-fold must be at most --folds, requires at least 3 folds, and is incompatible with --keep-test; got "
        "--test-fold {} and --folds {}",
        spec.test_fold, spec.fold_count);
  }
  if (manifest.has_column(columns::made_from))
    throw InputError("{} contains augmented images; split first, and then augment", manifest.file());
  const ValueCounts split_counts = count_values(manifest.get_column_or_blank(columns::split));
  if (spec.keep_test && !split_counts.contains("test")) {
    throw InputError("--keep-test was given, but {} has no test rows", manifest.file());
  }
  if (!split_counts.empty() && !spec.keep_test && !spec.replace_existing) {
    throw InputError(
        "{} is already split; pass --keep-test to split only the non-test rows, or --replace to discard the existing "
        "split",
        manifest.file());
  }
}

void check_patient_coverage(const Table& manifest, const Strings& patients) {
  const size_t unknown_count = std::ranges::count(patients, "");
  if (2 * unknown_count > patients.size()) {
    throw InputError(
        "{} names no patient for {} of its {} images (a patient id equal to the image id does not count), so one "
        "patient could be in both training and test.\nAdd a 'patient' column: for RSNA, run annotate-extent --metadata "
        "with RSNA's pneumonia-challenge-dataset-mappings_2018.json.\nAlternatively, pass --group-by none to split by "
        "image, which biases the metrics optimistically.",
        manifest.file(), unknown_count, patients.size());
  }
  if (unknown_count > 0)
    log_warning("{} images have no known patient; each is treated as a separate patient", unknown_count);
}

// Groups `rows` by patient, and returns the groups in a seeded random order, stably sorted by descending size.
std::vector<RowIndices> create_shuffled_groups(const RowIndices& rows, const Strings& ids, const Strings& patients,
                                               uint64_t seed) {
  std::map<std::pair<std::string_view, std::string_view>, RowIndices> rows_by_group;
  for (const size_t row : rows) {
    rows_by_group[{patients[row], patients[row].empty() ? std::string_view(ids[row]) : ""}].push_back(row);
  }
  std::vector<RowIndices> groups;
  for (auto& [key, member_rows] : rows_by_group) {
    std::ranges::sort(member_rows, {}, [&](size_t row) -> const std::string& { return ids[row]; });
    groups.push_back(std::move(member_rows));
  }
  // Groups are sorted by image id, since patient pseudonyms differ between machines.
  std::ranges::sort(groups, {}, [&](const RowIndices& group) -> const std::string& { return ids[group.front()]; });
  Random(derive_seed(seed, "split")).shuffle(groups);
  std::ranges::stable_sort(groups, std::greater(), &RowIndices::size);
  return groups;
}

// Returns the label of each row. A manifest without a `label` column is treated as a single stratum.
Strings get_stratification_labels(const Table& manifest) {
  if (!manifest.has_column(columns::label)) return Strings(manifest.size(), "unlabelled");
  const Strings& labels = manifest.get_column(columns::label);
  ValidationErrors errors;
  for (size_t row = 0; row < labels.size(); ++row) {
    if (labels[row].empty())
      errors.add("{}: the label is blank; fill it in or remove the row", manifest.format_location(row));
  }
  errors.throw_if_any();
  return labels;
}

// Throws if a requested part is empty, or has under a third of its target size and is more than 3 rows short.
void check_part_sizes(const Table& manifest, const std::vector<RowIndices>& groups, const std::vector<double>& sizes,
                      const std::vector<double>& weights) {
  const double row_count = std::reduce(sizes.begin(), sizes.end());
  for (size_t part = 0; part < weights.size(); ++part) {
    const double target_size = row_count * weights[part] / std::reduce(weights.begin(), weights.end());
    if (weights[part] == 0 || (sizes[part] > 0 && sizes[part] >= std::min(target_size / 3, target_size - 3))) continue;
    const size_t max_group_size = groups.empty() ? 0 : groups.front().size();
    throw InputError(
        "{}: a requested split or fold would have {} images, expected about {:.1f}. The {} images form only {} "
        "indivisible groups{}",
        manifest.file(), sizes[part], target_size, row_count, groups.size(),
        max_group_size < 2
            ? ""
            : fmt::format(", and one patient has {}; check whether that patient id is a placeholder such as ANONYMOUS",
                          max_group_size));
  }
}

// Clears `splits` except for kept test rows, and returns the rows to assign. A non-test row whose patient is in the
// kept test split is not returned, so its split stays blank.
RowIndices collect_unassigned_rows(Strings& splits, const Strings& patients, bool keep_test) {
  std::set<std::string_view> test_patients;
  for (size_t row = 0; row < splits.size(); ++row) {
    if (!keep_test || splits[row] != "test") splits[row].clear();
    if (splits[row] == "test" && !patients[row].empty()) test_patients.insert(patients[row]);
  }
  RowIndices rows;
  size_t excluded_count = 0;
  for (size_t row = 0; row < splits.size(); ++row) {
    if (splits[row] == "test") continue;
    if (test_patients.contains(patients[row])) {
      ++excluded_count;
    } else {
      rows.push_back(row);
    }
  }
  if (excluded_count > 0)
    log_warning("{} images share a patient with the kept test rows, and are in no split", excluded_count);
  return rows;
}

}  // namespace

Strings get_known_patients(const Table& manifest) {
  Strings patients = manifest.get_column_or_blank(columns::patient);
  const Strings& ids = manifest.get_column(columns::id);
  const Strings paths = manifest.get_column_or_blank(columns::path);
  const ValueCounts image_counts = count_values(patients);
  for (size_t row = 0; row < patients.size(); ++row) {
    const std::string& patient = patients[row];
    if (patient.empty() || image_counts.at(patient) > 1) continue;
    if (patient == ids[row] || patient == get_image_id(ids[row]) || patient == get_image_id(paths[row]))
      patients[row].clear();
  }
  return patients;
}

size_t count_cross_split_patients(const Table& manifest) {
  const Strings patients = get_known_patients(manifest);
  const Strings& splits = manifest.get_column(columns::split);
  std::map<std::string_view, std::set<std::string_view>> splits_by_patient;
  for (size_t row = 0; row < patients.size(); ++row) {
    if (!patients[row].empty() && !splits[row].empty()) splits_by_patient[patients[row]].insert(splits[row]);
  }
  return std::ranges::count_if(splits_by_patient, [](const auto& entry) { return entry.second.size() > 1; });
}

Table assign_splits(Table manifest, const SplitSpec& spec) {
  check_split_spec(manifest, spec);
  const Strings labels = get_stratification_labels(manifest);
  const Strings patients = spec.group_by_patient ? get_known_patients(manifest) : Strings(manifest.size());
  if (spec.group_by_patient) check_patient_coverage(manifest, patients);

  Strings splits = manifest.get_column_or_blank(columns::split);
  const auto groups = create_shuffled_groups(collect_unassigned_rows(splits, patients, spec.keep_test),
                                             manifest.get_column(columns::id), patients, spec.seed);

  // The last part is the test split, and those before it are training and validation, or the folds.
  const auto [train, val, test] = spec.ratios;
  std::vector<double> weights =
      spec.fold_count > 0 ? std::vector(spec.fold_count, (train + val) / spec.fold_count) : std::vector{train, val};
  weights.push_back(spec.keep_test || spec.test_fold > 0 ? 0 : test);
  const Partition partition = partition_groups(groups, labels, weights, /*equalize=*/spec.fold_count > 0);
  check_part_sizes(manifest, groups, partition.part_sizes, weights);

  Strings folds(manifest.size());
  for (size_t group = 0; group < groups.size(); ++group) {
    const size_t part = partition.part_indices[group];
    const bool is_test = part + 1 == weights.size();
    for (const size_t row : groups[group]) {
      splits[row] = split_names[is_test || std::cmp_equal(part + 1, spec.test_fold) ? 2 : std::min<size_t>(part, 1)];
      if (!is_test) folds[row] = std::to_string(part + 1);
    }
  }
  manifest.set_column(columns::split, std::move(splits));
  manifest.remove_column(columns::fold);
  if (spec.fold_count > 0) {
    manifest.set_column(columns::fold, std::move(folds));
    set_validation_fold(manifest, spec.test_fold % spec.fold_count + 1);
  }
  return manifest;
}

}  // namespace cxrsev
