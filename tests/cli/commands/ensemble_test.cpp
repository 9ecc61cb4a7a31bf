// Tests the ensemble command, and the use of an ensemble directory as a model.
#include "cli/cli_fixture.hpp"
#include "cxrsev/formats/tables/predictions.hpp"

namespace cxrsev {
namespace {

class Ensemble : public CliTest {
 protected:
  void SetUp() override {
    prepare_cohort();
    run_and_parse_json("train config.json --set train.lr=0 --out runs/untrained");
    run_and_parse_json("train config.json --out runs/small");
    run_and_parse_json("train config.json --set data.image_size=24 --set train.seed=1 --out runs/large");
  }

  std::vector<double> predict_probabilities(const std::string& run) {
    run_and_parse_json("predict " + run + " split.csv --out p.csv");
    return read_probability_column(read_output_table("p.csv"), "p_severe");
  }
};

TEST_F(Ensemble, SubstitutesForRunInEveryCommand) {
  const std::vector<double> small_probabilities = predict_probabilities("runs/small");
  const std::vector<double> large_probabilities = predict_probabilities("runs/large");
  // Member selection must not read any image.
  fs::rename(temp_directory / "data", temp_directory / "moved-data");
  const Json summary = run_and_parse_json("ensemble runs/* --members 2 --voting mean --out mean-ensemble");
  fs::rename(temp_directory / "moved-data", temp_directory / "data");
  EXPECT_EQ(summary["not_chosen"][0]["run"], "../runs/untrained");

  fs::remove_all(temp_directory / "runs");
  const std::vector<double> ensemble_probabilities = predict_probabilities("mean-ensemble");
  ASSERT_FALSE(small_probabilities.empty());
  ASSERT_EQ(ensemble_probabilities.size(), small_probabilities.size());
  for (size_t i = 0; i < small_probabilities.size(); ++i)
    EXPECT_NEAR(ensemble_probabilities[i], (small_probabilities[i] + large_probabilities[i]) / 2, 1e-8);
  EXPECT_EQ(run_and_parse_json("evaluate mean-ensemble")["metrics"]["accuracy"]["value"], summary["val"]);
  EXPECT_EQ(run_and_parse_json("evaluate mean-ensemble --manifest split.csv")["metrics"]["accuracy"]["value"],
            summary["val"]);
  EXPECT_EQ(run_and_parse_json("compare mean-ensemble mean-ensemble/member-1 --split test")["pairs"].size(), 1);
  const Json cross_inference =
      run_and_parse_json("cross-infer mean-ensemble mean-ensemble/member-1 mean-ensemble/member-2 --out cross");
  EXPECT_GT(cross_inference["responses"].size(), 0);
  EXPECT_GT(run_and_parse_json("explain mean-ensemble split.csv --out saliency")["overlays"], 0);
  EXPECT_EQ(run_and_parse_json("profile mean-ensemble")["model"], "vit_micro_8 + vit_micro_8");
  EXPECT_THAT(expect_rejection("evaluate mean-ensemble --manifest split.csv --split all"),
              HasSubstr("were used in training"));
}

TEST_F(Ensemble, MeasuringOptimismDoesNotChangeWeights) {
  const Json baseline_summary = run_and_parse_json("ensemble runs/* --out baseline");
  const Json optimism_summary = run_and_parse_json("ensemble runs/* --measure-test-optimism --out with-optimism");
  EXPECT_EQ(optimism_summary["members"], baseline_summary["members"]);
  EXPECT_GE(baseline_summary["val"], baseline_summary["members"][0]["val"]);
  EXPECT_GE(optimism_summary["test_optimism"]["optimism"], 0);
  EXPECT_EQ(optimism_summary["test_optimism"]["chosen_on_val"]["test"],
            run_and_parse_json("evaluate with-optimism --split test")["metrics"]["accuracy"]["value"]);
}

TEST_F(Ensemble, RejectsInvalidMembersOrOutputs) {
  run_and_parse_json("ensemble runs/* --out full-ensemble");
  run_and_parse_json("split tiers.csv --seed 7 --out other.csv");
  run_and_parse_json("train config.json --set data.manifest=other.csv --out resplit");
  run_and_parse_json("train config.json --set data.classes={} --out graded");
  expect_rejections(
      {{"ensemble runs/small --out e", "at least two"},
       {"ensemble runs/small runs/small/ --out e", "listed twice"},
       {"ensemble runs/* --members 4 --out e", "more than the 3 runs"},
       {"ensemble runs/small resplit --out e", "different validation images"},
       {"ensemble runs/small graded --out e", "differ in their classes"},
       {"ensemble runs/small full-ensemble --out e", "is an ensemble"},
       {"ensemble runs/* --out runs/small", "belongs to the run"},
       {"ensemble runs/small runs/large --out full-ensemble", "different members"},
       {"ensemble runs/* --voting mean --out full-ensemble", "different weights"},
       {"train config.json --out full-ensemble", "belongs to the ensemble"},
       {"evaluate runs/small --out full-ensemble", "belongs to the ensemble"},
       {"predict full-ensemble split.csv --out full-ensemble/predictions.csv", "belongs to the ensemble"}});

  temp_directory.write("full-ensemble/ensemble.json",
                       R"({"format_version": 1, "members": [{"weight": 0.5}, {"weight": 0.6}]})");
  EXPECT_THAT(expect_rejection("predict full-ensemble split.csv --out p.csv"), HasSubstr("sum to 1"));
}

}  // namespace
}  // namespace cxrsev
