// Tests backward compatibility with files from released versions. The files in tests/stored/ are never regenerated.
#include "cli/cli_fixture.hpp"
#include "cxrsev/formats/tables/predictions.hpp"
#include "cxrsev/formats/tables/regression_predictions.hpp"

namespace cxrsev {
namespace {

class StoredVersion1 : public CliTest {
 protected:
  void SetUp() override {
    fs::copy(get_source_path("tests/stored/v1"), temp_directory.path(), fs::copy_options::recursive);
  }

  void expect_stored_predictions(const std::string& file, double tolerance) const {
    EXPECT_THAT(
        read_probability_column(read_output_table(file), "p_opacity"),
        testing::Pointwise(testing::DoubleNear(tolerance),
                           read_probability_column(read_output_table("finished/predictions.csv"), "p_opacity")));
  }
};

TEST_F(StoredVersion1, FinishedRunReproducesPredictions) {
  EXPECT_EQ(run_and_parse_json("evaluate finished")["positive"], "opacity");
  run_and_parse_json("evaluate finished --manifest split.csv --out evaluation");
  expect_stored_predictions("evaluation/predictions.csv", 1e-5);
  EXPECT_THAT(run_checked("train finished/config.json --out finished").stderr_text, HasSubstr("already finished"));
}

TEST_F(StoredVersion1, InterruptedRunResumesFromStoredCache) {
  const ProcessResult result = run_checked("train interrupted/config.json --cache pack --out interrupted");
  EXPECT_THAT(result.stderr_text, AllOf(HasSubstr("continuing after"), Not(HasSubstr("decoded"))));
  expect_stored_predictions("interrupted/predictions.csv", 1e-3);
}

TEST_F(StoredVersion1, EnsembleOfIdenticalMembersReproducesPredictions) {
  for (const char* member : {"member-1", "member-2"})
    fs::copy(temp_directory / "finished", temp_directory / "ensemble" / member);
  run_and_parse_json("evaluate ensemble --manifest split.csv --out evaluation");
  expect_stored_predictions("evaluation/predictions.csv", 1e-5);
  EXPECT_EQ(run_and_parse_json("evaluate ensemble")["metrics"], run_and_parse_json("evaluate finished")["metrics"]);
}

TEST_F(StoredVersion1, RejectsNewerFormatVersion) {
  Json card = read_json(temp_directory / "finished/model.json");
  card["format_version"] = 99;
  write_json(temp_directory / "finished/model.json", card);
  EXPECT_THAT(expect_rejection("evaluate finished"),
              HasSubstr("format version 99, and this build of cxrsev reads up to version 4"));
}

using StoredVersion2 = CliTest;

TEST_F(StoredVersion2, FrozenLungMaskedEvidentialRunReproducesPredictions) {
  fs::copy(get_source_path("tests/stored"), temp_directory.path(), fs::copy_options::recursive);
  run_and_parse_json("evaluate v2/scores --manifest v2/split.csv --out evaluation");
  for (const char* column : {"extent_pred", "extent_aleatoric", "extent_epistemic"}) {
    EXPECT_THAT(read_required_numbers(read_output_table("evaluation/predictions.csv"), column),
                testing::Pointwise(testing::DoubleNear(1e-3),
                                   read_required_numbers(read_output_table("v2/scores/predictions.csv"), column)));
  }
  EXPECT_THAT(run_checked("train v2/scores/config.json --out v2/scores").stderr_text, HasSubstr("already finished"));
}

using StoredVersion3 = CliTest;

TEST_F(StoredVersion3, ExtentRunReproducesPredictions) {
  fs::copy(get_source_path("tests/stored"), temp_directory.path(), fs::copy_options::recursive);
  run_and_parse_json("evaluate v3/extent --manifest v3/split.csv --out evaluation");
  for (const auto& [column, tolerance] :
       {std::pair{"p_normal", 1e-4}, {"p_severity_3_severe", 1e-4}, {"area_pred", 10}}) {
    EXPECT_THAT(read_required_numbers(read_output_table("evaluation/predictions.csv"), column),
                testing::Pointwise(testing::DoubleNear(tolerance),
                                   read_required_numbers(read_output_table("v3/extent/predictions.csv"), column)));
  }
  EXPECT_THAT(run_checked("train v3/extent/config.json --out v3/extent").stderr_text, HasSubstr("already finished"));
}

TEST_F(StoredVersion3, AcceptsResultsWithoutProvenance) {
  fs::copy(get_source_path("tests/stored"), temp_directory.path(), fs::copy_options::recursive);
  EXPECT_THAT(run_and_parse_json("report v3")["cautions"].dump(), Not(HasSubstr("is excluded")));
  EXPECT_THAT(temp_directory.read("v3/report/tables/performance.csv"), HasSubstr("evaluation"));
  run_and_parse_json("route v3/branches.csv --rule v3/rule.json --out routed.csv");
  EXPECT_EQ(read_output_table("routed.csv").get_column("decision"),
            read_output_table("routed.csv").get_column("label"));

  run_and_parse_json("evaluate v3/extent --manifest v3/split.csv --out v3/evaluation");
  run_and_parse_json("audit v3/split.csv --out v3/audit");
  run_and_parse_json("route v3/branches.csv --fit temperature --out v3/rule.json");
}

using StoredVersion4 = CliTest;

TEST_F(StoredVersion4, RunReproducesPredictionsWithSameModelId) {
  fs::copy(get_source_path("tests/stored"), temp_directory.path(), fs::copy_options::recursive);
  run_and_parse_json("evaluate v4/classes --manifest v1/split.csv --out evaluation");
  const Table stored_predictions = read_output_table("v4/classes/predictions.csv");
  EXPECT_EQ(read_output_table("evaluation/predictions.csv").get_column("model_id"),
            stored_predictions.get_column("model_id"));
  EXPECT_THAT(read_probability_column(read_output_table("evaluation/predictions.csv"), "p_opacity"),
              testing::Pointwise(testing::DoubleNear(1e-5), read_probability_column(stored_predictions, "p_opacity")));
}

}  // namespace
}  // namespace cxrsev
