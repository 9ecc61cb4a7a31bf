#include "cxrsev/cohort/split.hpp"

#include <numeric>

#include "cxrsev/core/random.hpp"
#include "cxrsev/formats/tables/manifest.hpp"
#include "support/files.hpp"

namespace cxrsev {
namespace {

// Returns a manifest in which most patients have one image, and a few have many, with mixed labels.
Table create_random_cohort(Random& random, size_t image_count) {
  Table table({"id", "label", "patient"});
  for (size_t patient = 0; table.size() < image_count; ++patient) {
    for (size_t i = random.bernoulli(0.7) ? 1 : 1 + random.uniform_index(12); i > 0; --i) {
      table.add_row({fmt::format("i{}", table.size()),
                     random.bernoulli(0.6) ? "a" : std::to_string(random.uniform_index(3)), std::to_string(patient)});
    }
  }
  return table;
}

std::map<std::string, std::string> get_cells_by_id(const Table& table, const char* column) {
  std::map<std::string, std::string> values;
  for (size_t row = 0; row < table.size(); ++row) values[table.get_column("id")[row]] = table.get_column(column)[row];
  return values;
}

size_t count_distinct_pairs(const Table& table, const char* first_column, const char* second_column) {
  Strings pairs;
  for (size_t row = 0; row < table.size(); ++row)
    pairs.push_back(table.get_column(first_column)[row] + "/" + table.get_column(second_column)[row]);
  return count_values(pairs).size();
}

TEST(AssignSplits, IsPatientDisjointAndStratifiedForRandomCohorts) {
  for (uint64_t seed = 0; seed < 40; ++seed) {
    Random random(seed);
    const Table cohort = create_random_cohort(random, 300 + random.uniform_index(1500));
    const Table manifest_with_splits = assign_splits(cohort, {.seed = seed});
    ASSERT_EQ(count_distinct_pairs(manifest_with_splits, "patient", "split"),
              count_values(manifest_with_splits.get_column("patient")).size());
    for (const auto& [name, fraction] : std::map<std::string, double>{{"train", 0.7}, {"val", 0.15}, {"test", 0.15}}) {
      ValueCounts label_counts = count_values(select_split(manifest_with_splits, name).table.get_column("label"));
      for (const auto& [label, total] : count_values(cohort.get_column("label"))) {
        ASSERT_NEAR(label_counts[label], fraction * total, 2) << "seed " << seed;
      }
    }
    RowIndices permutation(cohort.size());
    std::iota(permutation.begin(), permutation.end(), 0);
    random.shuffle(permutation);
    ASSERT_EQ(get_cells_by_id(assign_splits(cohort.select_rows(permutation), {.seed = seed}), "split"),
              get_cells_by_id(manifest_with_splits, "split"));
    ASSERT_NE(assign_splits(cohort, {.seed = seed + 1}).get_column("split"), manifest_with_splits.get_column("split"));
  }
}

TEST(AssignSplits, RejectsManifestWithoutPatients) {
  for (const char* csv : {"id,label\na,x\nb,x\n", "id,label,patient\na,x,a\nb,x,b\n", "id,label,patient\na,x,\nb,x,\n",
                          "id,path,patient\n1,a.dcm,a\n2,b.dcm,b\n"}) {
    EXPECT_THAT(capture_error_message([&] { assign_splits(parse_test_table(csv), {}); }),
                AllOf(HasSubstr("--metadata"), HasSubstr("--group-by none")));
    EXPECT_TRUE(
        assign_splits(parse_test_table(csv), {.ratios = {50, 50, 0}, .group_by_patient = false}).has_column("split"));
  }
}

TEST(AssignSplits, RequiresOptionToReplaceExistingSplit) {
  const Table manifest = parse_test_table("id,patient,split\na,1,test\nb,1,train\nc,2,train\nd,3,train\n");
  EXPECT_EQ(count_cross_split_patients(manifest), 1);
  EXPECT_THAT(capture_error_message([&] { assign_splits(manifest, {}); }), HasSubstr("already split"));
  const Strings splits = assign_splits(manifest, {.ratios = {40, 40, 20}, .keep_test = true}).get_column("split");
  EXPECT_THAT(Strings(splits.begin(), splits.begin() + 2), ElementsAre("test", ""));
  EXPECT_THAT(Strings(splits.begin() + 2, splits.end()), testing::UnorderedElementsAre("train", "val"));
  EXPECT_FALSE(
      contains(assign_splits(manifest, {.ratios = {60, 40, 0}, .replace_existing = true}).get_column("split"), "test"));
}

TEST(AssignSplits, RareLabelsDoNotSkewSplitSizes) {
  for (const size_t label_count : {19, 183}) {
    Table cohort({"id", "label"});
    for (size_t row = 0; row < 183; ++row) cohort.add_row({std::to_string(row), std::to_string(row % label_count)});
    ValueCounts sizes = count_values(assign_splits(cohort, {.group_by_patient = false}).get_column("split"));
    for (const char* name : {"val", "test"}) EXPECT_NEAR(sizes[name], 27.5, 3) << label_count;

    const Table manifest_with_folds =
        assign_splits(cohort, {.group_by_patient = false, .fold_count = 5, .test_fold = 1});
    for (const auto& [fold, size] : count_values(manifest_with_folds.get_column("fold")))
      EXPECT_THAT(size, testing::AnyOf(36, 37));
  }
}

TEST(AssignSplits, RejectsEmptySplit) {
  const Table cohort =
      parse_test_table("id,label,patient\na,x,ANONYMOUS\nb,y,ANONYMOUS\nc,x,anonymous\nd,y,Anonymous\n");
  EXPECT_THAT(capture_error_message([&] { assign_splits(cohort, {}); }), HasSubstr("only 1 indivisible groups"));
}

TEST(AssignSplits, AcceptsLargePatientGroupUnlessSplitIsTooSmall) {
  const auto count_splits = [](size_t large_patient_size) {
    Table cohort({"id", "label", "patient"});
    for (size_t row = 0; row < 100; ++row)
      cohort.add_row(
          {std::to_string(row), std::to_string(row), row < large_patient_size ? "ANON" : fmt::format("p{}", row)});
    return count_values(assign_splits(cohort, {}).get_column("split"));
  };
  EXPECT_EQ(count_splits(20), (ValueCounts{{"train", 70}, {"val", 15}, {"test", 15}}));
  EXPECT_THAT(capture_error_message([&] { count_splits(96); }), HasSubstr("one patient has 96"));
}

TEST(AssignSplits, ThreePatientsFillThreeSplits) {
  EXPECT_THAT(assign_splits(parse_test_table("id,patient\na,1\nb,2\nc,3\n"), {}).get_column("split"),
              testing::UnorderedElementsAre("train", "val", "test"));
}

TEST(AssignSplits, FoldsArePatientDisjointAndExcludeTestSplit) {
  Random random(1);
  Table manifest_with_splits =
      assign_splits(create_random_cohort(random, 1000), {.ratios = {60, 20, 20}, .fold_count = 4});
  EXPECT_EQ(count_distinct_pairs(manifest_with_splits, "patient", "fold"),
            count_values(manifest_with_splits.get_column("patient")).size());
  for (const auto& [fold, size] : count_values(manifest_with_splits.get_column("fold")))
    EXPECT_NEAR(size, 0.2 * manifest_with_splits.size(), 4);
  const Strings test_ids = select_split(manifest_with_splits, "test").table.get_column("id");
  set_validation_fold(manifest_with_splits, 3);
  EXPECT_THAT(select_split(manifest_with_splits, "val").table.get_column("fold"), testing::Each("3"));
  EXPECT_EQ(select_split(manifest_with_splits, "test").table.get_column("id"), test_ids);
}

}  // namespace
}  // namespace cxrsev
