// Tests the checks and defaults that prevent silently wrong results and data loss.
#include "cli/cli_fixture.hpp"
#include "cxrsev/formats/tables/manifest.hpp"

namespace cxrsev {
namespace {

using SafeDefaults = CliTest;

TEST_F(SafeDefaults, RejectsFlagsWithoutEffect) {
  prepare_cohort();
  run_and_parse_json("train config.json --out run");
  expect_rejections({{"report . --positive nonsense", "--positive nonsense"},
                     {"evaluate run --map nonsense=normal", "no label 'nonsense'"},
                     {"evaluate run/predictions.csv --map nonsense=normal", "no label 'nonsense'"},
                     {"compare run run/predictions.csv --map nonsense=", "no label 'nonsense'"},
                     {"predict run split.csv --embeddings absent --out p.csv", "absent"},
                     {"split tiers.csv --folds 5 --test-fold 1 --ratios 80,10,10 --out s.csv", "--ratios"},
                     {"index data/stage_2_train_images --label-column x --out i.csv", "require --labels"},
                     {"sample split.csv --map nonsense=normal --out s.csv", "no label 'nonsense'"},
                     {"route run/predictions.csv --masks absent --out r.csv", "require --models"},
                     {"route --models run run run --images split.csv --out r.csv", "the same model"}});
}

TEST_F(SafeDefaults, EvaluateRejectsMapOfUnknownLabelOnTestSplit) {
  prepare_cohort();
  run_and_parse_json("train config.json --out run");
  EXPECT_THAT(expect_rejection("evaluate run --split test --map nosuchlabel=normal"), HasSubstr("there is no label"));
}

TEST_F(SafeDefaults, RouteDistinguishesModelsWithoutPredictionsFile) {
  prepare_cohort();
  for (const int tier : {1, 2, 3}) {
    run_and_parse_json(
        fmt::format(R"(train config.json --set 'data.classes={{"normal": ["normal"], "sick": ["{}"]}}' --out tier{})",
                    tier_labels[tier - 1], tier));
    fs::remove(temp_directory / fmt::format("tier{}/predictions.csv", tier));
  }
  run_and_parse_json("route --models tier1 tier2 tier3 --images split.csv --out routed.csv");
  EXPECT_EQ(read_output_table("routed.csv").size(), read_output_table("split.csv").size());
  EXPECT_THAT(expect_rejection("route --models tier1 tier1/ tier3 --images split.csv --out r.csv"),
              HasSubstr("the same model"));
}

TEST_F(SafeDefaults, SweepSelectsNoBestTrialUntilFailuresAreRetried) {
  prepare_cohort();
  run_and_parse_json("train config.json --out initial");
  temp_directory.write("weights.safetensors", "corrupt");
  const std::string command =
      R"(nas config.json --set 'sweep.grid={"model.weights": ["none", "weights.safetensors"]}' --out sweep)";
  const ProcessResult result = run_cli(command);
  EXPECT_EQ(result.exit_code, 1);
  EXPECT_THAT(result.stderr_text, HasSubstr("1 of 2 trials failed"));
  EXPECT_FALSE(fs::exists(temp_directory / "sweep/best"));

  temp_directory.write("weights.safetensors", temp_directory.read("initial/model.safetensors"));
  run_and_parse_json(command);
  EXPECT_THAT(read_output_table("sweep/trials.csv", "trial").get_column("status"), ElementsAre("finished", "finished"));
}

TEST_F(SafeDefaults, UpgradeRerunsOnlyAnalysisSteps) {
  prepare_cohort();
  temp_directory.write("study.json", R"({"steps": [
      {"name": "split", "run": ["split", "tiers.csv", "--out=${out}/split.csv"]},
      {"name": "train", "run": ["train", "config.json", "--set=data.manifest=${out}/split.csv", "--out=${out}/run"]},
      {"name": "test", "run": ["evaluate", "${out}/run", "--split=test", "--out=${out}/test"]}]})");
  run_and_parse_json("run study.json --out results");
  const auto weights_time = fs::last_write_time(temp_directory / "results/run/model.safetensors");
  // A stamp without a version simulates one from an earlier release.
  for (const auto& stamp_file : fs::directory_iterator(temp_directory / "results/.steps")) {
    Json stamp = read_json(stamp_file);
    stamp.erase("cxrsev");
    write_json(stamp_file, stamp);
  }
  const Json steps = run_and_parse_json("run study.json --out results")["steps"];
  EXPECT_EQ(steps[0]["status"], "unchanged");
  EXPECT_EQ(steps[2]["status"], "ran");
  EXPECT_EQ(fs::last_write_time(temp_directory / "results/run/model.safetensors"), weights_time);
}

TEST_F(SafeDefaults, StudyFailsIfReportFails) {
  prepare_cohort();
  temp_directory.write("study.json",
                       R"({"steps": [{"name": "a", "run": ["split", "tiers.csv", "--out=${out}/s.csv"]}]})");
  temp_directory.write("results/report/index.html", "the user's text");
  const ProcessResult result = run_cli("run study.json --out results");
  EXPECT_EQ(result.exit_code, 1);
  EXPECT_THAT(result.stderr_text, HasSubstr("the report failed"));
}

TEST_F(SafeDefaults, QuadraticKappaWeightsIncludeAbsentTier) {
  Table predictions({"id", "label", "decision"});
  for (const auto [label, decision, count] :
       {std::array{0, 0, 10}, {0, 1, 3}, {1, 1, 5}, {1, 3, 6}, {3, 1, 5}, {3, 3, 4}}) {
    for (int i = 0; i < count; ++i)
      predictions.add_row({std::to_string(predictions.size()), graded_labels[label], graded_labels[decision]});
  }
  write_csv(temp_directory / "p.csv", predictions);
  // The expected value is from scikit-learn's cohen_kappa_score with labels=[0, 1, 2, 3].
  for (const std::string& order : {std::string(), " --order " + join(graded_labels, ",")})
    EXPECT_NEAR(run_and_parse_json("evaluate p.csv" + order)["metrics"]["quadratic_kappa"]["value"], 0.5103, 5e-5);
}

TEST_F(SafeDefaults, WarnsAboutInvertedProbabilities) {
  temp_directory.write("p.csv", "id,label,p_sick\na,normal,0.9\nb,normal,0.8\nc,sick,0.2\nd,sick,0.1\n");
  EXPECT_THAT(run_cli("evaluate p.csv").stderr_text, HasSubstr("may be swapped"));
}

TEST_F(SafeDefaults, ExpectedSeverityRanksNormalBelowSevere) {
  temp_directory.write("p.csv", "id,p1,p2,p3\nnormal,0.001,0.002,0.02\nsevere,0.99,0.99,0.99\n");
  run_and_parse_json("route p.csv --out r.csv");
  const Table routed_table = read_output_table("r.csv");
  EXPECT_GT(routed_table.parse_numeric_column("severity_index")[0],
            routed_table.parse_numeric_column("severity_index")[1]);
  EXPECT_THAT(routed_table.parse_numeric_column("expected_severity"),
              ElementsAre(testing::Optional(testing::DoubleNear(0.065, 1e-3)),
                          testing::Optional(testing::DoubleNear(2.99, 1e-3))));
}

TEST_F(SafeDefaults, ConformalSetsCoverRareClass) {
  // Every row has the same probabilities, so marginal calibration never puts the rare class in a prediction set.
  Table predictions({"id", "label", "split", "p_normal", "p_rare"});
  for (int row = 0; row < 800; ++row)
    predictions.add_row(
        {std::to_string(row), row % 20 == 0 ? "rare" : "normal", row < 400 ? "val" : "test", "0.9", "0.1"});
  write_csv(temp_directory / "p.csv", predictions);
  EXPECT_EQ(run_and_parse_json("conformal p.csv --out s.csv")["per_class"]["rare"]["coverage"]["value"], 1);
  EXPECT_EQ(
      run_and_parse_json("conformal p.csv --per-class=false --out s.csv")["per_class"]["rare"]["coverage"]["value"], 0);
}

TEST_F(SafeDefaults, RejectsZoneTargetsOnFlippedImages) {
  prepare_cohort();
  Table manifest = read_output_table("split.csv");
  for (const char* zone : {"zone_a", "zone_d"}) manifest.set_column(zone, manifest.parse_numeric_column("area"));
  manifest.remove_column("label");
  write_csv(temp_directory / "zones.csv", manifest);
  run_and_parse_json("augment zones.csv --flip --out flipped");
  EXPECT_THAT(expect_rejection(R"(train config.json --set data.manifest=flipped/manifest.csv --set 'data.classes={}' )"
                               R"(--set 'data.targets=["zone_a", "zone_d"]' --out run)"),
              HasSubstr("invariant to a horizontal flip"));
}

TEST_F(SafeDefaults, RegressionIntervalsAreClampedToTargetRange) {
  prepare_cohort();
  run_and_parse_json(R"(train config.json --set 'data.classes={}' --set data.targets=area --out run)");
  run_and_parse_json("predict run split.csv --out p.csv");
  const OptionalNumbers areas = read_output_table("split.csv").parse_numeric_column("area");
  ASSERT_EQ(read_output_table("p.csv").size(), areas.size());
  EXPECT_THAT(read_output_table("p.csv").parse_numeric_column("area_low"), testing::Each(testing::Ge(0)));
  EXPECT_THAT(read_output_table("p.csv").parse_numeric_column("area_high"),
              testing::Each(testing::Le(std::ranges::max(areas))));
}

}  // namespace
}  // namespace cxrsev
