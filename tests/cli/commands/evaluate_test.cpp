// Tests the evaluate command on hand-written classification predictions.
#include "cli/cli_fixture.hpp"

namespace cxrsev {
namespace {

class Evaluate : public CliTest {
 protected:
  // Writes `csv` to p.csv, and returns the arguments that evaluate it.
  std::string prepare_evaluate_command(const std::string& csv, const std::string& flags = "") const {
    temp_directory.write("p.csv", csv);
    return "evaluate p.csv " + flags;
  }

  const std::string subgroup_csv =
      "id,label,p_sick,sex,age,split\n"
      "1,normal,0.1,F,17,val\n2,sick,0.3,F,18,val\n3,sick,0.9,male,,val\n"
      "4,sick,0.4,M,50,test\n5,normal,0.1,M,50,test\n";
};

TEST_F(Evaluate, CsvDialectDoesNotChangeResult) {
  const Json expected = run_and_parse_json(
      prepare_evaluate_command("id,label,p_normal,p_sick\n1,normal,0.75,0.25\n2,sick,0.75,0.25\n3,sick,0.25,0.75\n"));
  EXPECT_EQ(expected["confusion"], Json::parse("[[1, 0], [1, 1]]"));
  EXPECT_EQ(expected["metrics"]["auroc"]["value"], 0.75);
  EXPECT_EQ(expected["split"], "all");
  EXPECT_EQ(run_and_parse_json(prepare_evaluate_command(
                "My model\r\nP Sick;P_NORMAL;Label;ID\r\n0,25;0,75;normal;1\r\n0,25;0,75;sick;2\r\n0,75;0,25;sick;3")),
            expected);
  EXPECT_EQ(run_and_parse_json(prepare_evaluate_command("id,label,p_sick\n1,normal,0.25\n2,sick,0.25\n3,sick,0.75\n")),
            expected);
}

TEST_F(Evaluate, RequiresMapForUnknownLabel) {
  const char* csv = "id,label,p_normal,p_sick\n1,normal,0.9,0.1\n2,opacity,0.1,0.9\n3,other,0.5,0.5\n";
  EXPECT_THAT(expect_rejection(prepare_evaluate_command(csv)), AllOf(HasSubstr("opacity, other"), HasSubstr("--map")));
  const Json mapped_evaluation = run_and_parse_json(prepare_evaluate_command(csv, "--map opacity=sick --map other="));
  EXPECT_EQ(mapped_evaluation["metrics"]["sensitivity"]["value"], 1);
  EXPECT_EQ(mapped_evaluation["left_out"], 1);
}

TEST_F(Evaluate, RequiresPositiveClassWithoutNormalLabel) {
  const char* csv = "id,label,decision\n1,a,a\n2,b,a\n";
  EXPECT_THAT(expect_rejection(prepare_evaluate_command(csv)), HasSubstr("--positive"));
  const Json metrics = run_and_parse_json(prepare_evaluate_command(csv, "--positive b"))["metrics"];
  EXPECT_EQ(metrics["sensitivity"]["value"], 0);
  EXPECT_TRUE(metrics["ppv"]["value"].is_null());
}

TEST_F(Evaluate, ComputesSubgroupMetrics) {
  const Json evaluation = run_and_parse_json(prepare_evaluate_command(subgroup_csv));
  EXPECT_EQ(evaluation["subgroups"]["sex"]["F"]["metrics"]["sensitivity"]["value"], 0);
  EXPECT_TRUE(evaluation["subgroups"]["sex"]["M"]["metrics"]["specificity"]["value"].is_null());
  EXPECT_EQ(evaluation["subgroups"]["age"].size(), 3);
  EXPECT_EQ(evaluation["per_class"]["sick"]["recall"]["value"], 0.5);
}

TEST_F(Evaluate, SuggestsThresholdOnlyOnValidationSplit) {
  const Json evaluation = run_and_parse_json(prepare_evaluate_command(subgroup_csv));
  EXPECT_EQ(
      evaluation["thresholds"][5],
      Json::parse(R"({"threshold": 0.3, "sensitivity": 1, "specificity": 1, "ppv": 1, "npv": 1, "accuracy": 1})"));
  EXPECT_EQ(evaluation["youden_threshold"], 0.3);
  const Json test_evaluation =
      run_and_parse_json(prepare_evaluate_command(subgroup_csv, "--split test --threshold 0.3"));
  EXPECT_EQ(test_evaluation["metrics"]["accuracy"]["value"], 1);
  EXPECT_TRUE(test_evaluation["youden_threshold"].is_null());
}

TEST_F(Evaluate, OrdinalMetricsRequireClassOrder) {
  const char* csv = "id,label,decision\n1,normal,low\n2,low,high\n3,high,high\n";
  EXPECT_FALSE(run_and_parse_json(prepare_evaluate_command(csv))["metrics"].contains("quadratic_kappa"));
  EXPECT_EQ(
      run_and_parse_json(prepare_evaluate_command(csv, "--order normal,low,high"))["metrics"]["over_triage"]["value"],
      2.0 / 3);
  EXPECT_THAT(expect_rejection(prepare_evaluate_command(csv, "--order normal,low")), HasSubstr("each class once"));
}

TEST_F(Evaluate, IntervalsAreWideForRareClass) {
  std::string csv = "id,label,p_sick\n";
  for (int i = 0; i < 60; ++i) csv += fmt::format("{},{},{}\n", i, i < 2 ? "sick" : "normal", i < 3 ? 0.9 : i / 900.0);
  const Json metrics = run_and_parse_json(prepare_evaluate_command(csv))["metrics"];
  EXPECT_LT(metrics["balanced_accuracy"]["ci"][0].get<double>(), 0.7);
  EXPECT_LE(metrics["ece"]["ci"][0].get<double>(), metrics["ece"]["value"].get<double>());
}

TEST_F(Evaluate, OmitsIntervalsForSinglePatient) {
  const ProcessResult result = run_cli(prepare_evaluate_command(
      "id,label,p_sick,patient,split\n1,sick,0.9,x,test\n2,sick,0.1,x,test\n3,sick,1,x,train\n4,sick,1,,\n",
      "--split test --json"));
  EXPECT_TRUE(Json::parse(result.stdout_text)["metrics"]["accuracy"]["ci"].is_null());
  EXPECT_THAT(result.stderr_text, AllOf(HasSubstr("few patients"), HasSubstr("100% of the images share"),
                                        HasSubstr("1 rows have a blank split")));
}

TEST_F(Evaluate, CountsUncertainPredictionsAsErrors) {
  const Json evaluation = run_and_parse_json(prepare_evaluate_command(
      "id,label,decision,split\n1,normal,normal,val\n2,sick,uncertain,val\n3,sick,sick,test\n"));
  EXPECT_EQ(evaluation["split"], "val");
  EXPECT_EQ(evaluation["metrics"]["accuracy"]["value"], 0.5);
  EXPECT_EQ(evaluation["confusion"], Json::parse("[[1, 0, 0], [0, 0, 1]]"));
}

}  // namespace
}  // namespace cxrsev
