// Tests the nas command with successive halving.
#include "cli/cli_fixture.hpp"

namespace cxrsev {
namespace {

class Halving : public CliTest {
 protected:
  void SetUp() override { prepare_cohort(); }

  static std::string format_grid_command(const std::string& extra_arguments) {
    return R"(nas config.json --set train.epochs=9 --set train.select_by=loss --set model.dropout=0.1 )"
           R"(--set 'sweep.grid={"train.lr": [1e-5, 3e-3, 1e-3, 1e30], "train.seed": [1, 2, 3]}' )" +
           extra_arguments;
  }
  static std::string format_halving_command(const std::string& extra_arguments) {
    return format_grid_command("--set sweep.strategy=halving " + extra_arguments);
  }
};

TEST_F(Halving, ConcurrentPromotedTrialsMatchGridSearch) {
  run_and_parse_json(format_grid_command("--threads 1 --out grid"));
  const Json sweep = run_and_parse_json(format_halving_command("--threads 2 --jobs 2 --out halved"));
  std::map<std::string, int> outcome_counts;
  for (const Json& trial : sweep["trials"]) {
    ++outcome_counts[fmt::format("{} {}", format_json_unquoted(trial["status"]), format_json(trial["epochs"]))];
    const std::string trial_directory = fmt::format("/trial-{:02}/", trial["trial"].get<int>());
    EXPECT_FALSE(fs::exists(temp_directory / ("halved" + trial_directory + "resume.safetensors")));
    if (trial["status"] != "finished") continue;
    for (const char* file : {"model.safetensors", "predictions.csv", "config.json"}) {
      EXPECT_TRUE(temp_directory.read("halved" + trial_directory + file) ==
                  temp_directory.read("grid" + trial_directory + file))
          << trial_directory << file;
    }
  }
  const std::map<std::string, int> expected_counts{
      {"failed null", 3}, {"stopped 1", 5}, {"stopped 3", 2}, {"finished 9", 2}};
  EXPECT_EQ(outcome_counts, expected_counts);
  EXPECT_EQ(sweep["best"]["status"], "finished");
}

TEST_F(Halving, LongestTrialsStartFirstWithoutChangingResults) {
  const std::string command =
      format_halving_command(R"(--set train.epochs=3 --set 'sweep.grid={"data.image_size": [16, 24, 32, 40]}' )");
  const std::string sequential_log = run_checked(command + "--threads 1 --out sequential").stderr_text;
  EXPECT_LT(sequential_log.find("trial 1 of 4"), sequential_log.find("trial 4 of 4"));
  const std::string concurrent_log = run_checked(command + "--threads 2 --jobs 2 --out concurrent").stderr_text;
  // Trial 2 cannot start before trial 3 or trial 4 has completed the first round.
  EXPECT_LT(std::min(concurrent_log.find("trial 3 of 4"), concurrent_log.find("trial 4 of 4")),
            std::min(concurrent_log.find("trial 1 of 4"), concurrent_log.find("trial 2 of 4")));
  expect_same_files("sequential", "concurrent");
}

TEST_F(Halving, RerunDoesNotTrain) {
  const std::string command = format_halving_command("--set sweep.keep_weights=best --out halved");
  const Json initial_sweep = run_and_parse_json(command);
  const ProcessResult rerun = run_checked(command + " --json");
  EXPECT_EQ(Json::parse(rerun.stdout_text), initial_sweep);
  EXPECT_THAT(rerun.stderr_text, Not(HasSubstr("training loss")));
  EXPECT_THAT(expect_rejection("predict halved/trial-01 split.csv --out p.csv"),
              HasSubstr("kept only the best trial's"));
}

TEST_F(Halving, RetrainsDeletedBestTrial) {
  const std::string command = format_halving_command("--set sweep.keep_weights=best --out halved");
  const Json initial_sweep = run_and_parse_json(command);
  const std::string weights = temp_directory.read("halved/best/model.safetensors");
  fs::remove_all(temp_directory / fmt::format("halved/trial-{:02}", initial_sweep["best"]["trial"].get<int>()));
  EXPECT_EQ(run_and_parse_json(command)["best"]["trial"], initial_sweep["best"]["trial"]);
  EXPECT_TRUE(temp_directory.read("halved/best/model.safetensors") == weights);
}

TEST_F(Halving, RetriedBetterTrialDoesNotPruneFinishedTrial) {
  const std::string command = format_halving_command(R"(--set 'sweep.grid={"train.lr": [1e-5, 3e-3]}' --out halved)");
  temp_directory.write("halved/trial-02/history.csv", "a conflicting file");
  EXPECT_EQ(run_cli(command).exit_code, 1);
  fs::remove(temp_directory / "halved/trial-02/history.csv");
  const Json rerun = run_and_parse_json(command);
  EXPECT_EQ(rerun["best"]["trial"], 2);
  EXPECT_EQ(rerun["trials"][0]["status"], "finished");
}

TEST_F(Halving, PromotesPrunedTrialIfPromotedTrialsDiverge) {
  const std::string command = format_halving_command(R"(--set 'sweep.grid={"train.lr": [1e-5, 3e-3]}' --out halved)");

  run_and_parse_json(command);
  for (const char* name : {"best", "trial-02/summary.json"}) fs::remove_all(temp_directory / "halved" / name);
  temp_directory.write("halved/trial-02/diverged.txt", "diverged in the last round");
  const Json rerun = run_and_parse_json(command);
  EXPECT_EQ(rerun["best"]["trial"], 1);
  EXPECT_EQ(rerun["best"]["epochs"], 9);
  EXPECT_EQ(run_and_parse_json(command), rerun);
}

TEST_F(Halving, DryRunEstimatesSweepCost) {
  const Json plan = run_and_parse_json(format_halving_command("--dry-run --out halved"));
  EXPECT_FALSE(fs::exists(temp_directory / "halved"));
  EXPECT_EQ(plan["rounds"][1], Json({{"trials", 4}, {"epochs", 3}}));
  EXPECT_GT(plan["estimate"]["seconds"], 0);
  const double weight_bytes =
      4 * run_and_parse_json(format_halving_command("--out halved"))["best"]["parameters"].get<double>();
  // The peak is the weights of 12 trials plus 6 checkpoints, each 3 times the size of the weights: 4 of promoted
  // trials, and the current and next checkpoint of the running trial.
  EXPECT_EQ(plan["estimate"]["peak_bytes"], (12 + 3 * 6) * weight_bytes);
}

TEST_F(Halving, RejectsGridOverEpochs) {
  EXPECT_THAT(expect_rejection(format_halving_command(R"(--set 'sweep.grid={"train.epochs": [3, 9]}' --out other)")),
              HasSubstr("under halving"));
}

}  // namespace
}  // namespace cxrsev
