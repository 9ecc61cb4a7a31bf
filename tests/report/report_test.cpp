#include "cxrsev/report/report.hpp"

#include "cxrsev/pipeline/inputs/manifest_cache.hpp"
#include "cxrsev/report/analysis/expected_metrics.hpp"
#include "support/files.hpp"

namespace cxrsev {
namespace {

TEST(ReportContents, OmitsSectionsWithoutResults) {
  const ReportContents report = build_report_contents({}, {});
  Strings titles;
  for (const ReportSection& section : report.document.sections()) titles.push_back(section.title);
  ASSERT_EQ(titles, (Strings{"Warnings", "Methods"}));
  EXPECT_EQ(report.document.sections().front().paragraphs, report.warnings);
}

TEST(ManifestCache, ReadsEachFileOncePerFold) {
  const TemporaryDirectory directory;
  const fs::path file = directory.write("manifest.csv", "id,split,fold\na,train,1\nb,val,2\n");
  fs::create_directory(directory / "run");
  ManifestCache cache;
  const std::string hash = cache.get_hash(file);
  EXPECT_EQ(cache.get_table(file, 1).get_column("split"), (Strings{"val", "train"}));

  directory.write("manifest.csv", "id\nc\n");
  EXPECT_EQ(cache.get_table(directory / "run/../manifest.csv", 0).get_column("split"), (Strings{"train", "val"}));
  EXPECT_EQ(cache.get_hash(file), hash);
  EXPECT_NE(ManifestCache().get_hash(file), hash);
}

TEST(ExpectedMetrics, ToleranceIsInclusiveAndMissingMetricsFail) {
  std::vector<ExpectedMetric> metrics{{"at_limit", 0.94, 0.01}, {"over_limit", 0.94, 0.01}, {"missing", 0, 100}};
  compare_expected_metrics(metrics, {{"at_limit", 0.95}, {"over_limit", 0.951}});
  EXPECT_TRUE(metrics[0].is_within_tolerance);
  EXPECT_FALSE(metrics[1].is_within_tolerance);
  EXPECT_FALSE(metrics[2].is_within_tolerance);
  EXPECT_FALSE(metrics[2].actual_value.has_value());
}

}  // namespace

}  // namespace cxrsev
