// Tests that an explicit setting is applied or rejected, and that sweeps from version 0.2.0 still resume.
#include "cli/workflows/severity_fixture.hpp"

namespace cxrsev {
namespace {

class ExplicitSettings : public SeverityTest {
 protected:
  std::string train_and_get_selection_column(const std::string& arguments) {
    fs::remove_all(temp_directory / "run");
    run_checked("train config.json --out run " + arguments);
    return read_json(temp_directory / "run/summary.json")["selected_by"];
  }

  void prepare_regression() {
    write_ralo();
    run_checked("index ralo --out ralo.csv");
    temp_directory.write("config.json", R"({
      "data": {"manifest": "ralo.csv", "image_size": 16, "targets": ["extent"]},
      "model": {"name": "vit_micro_8", "weights": "none"}, "train": {"epochs": 1}})");
  }

  // Rewrites a sweep as version 0.2.0 stored it, removes its last trial, and expects only that trial to be trained.
  void expect_released_sweep_resumes() {
    const std::string command = R"(nas config.json --set 'sweep.grid={"train.lr": [1e-3, 3e-3]}' --out sweep)";
    const Json best_trial = run_and_parse_json(command)["best"]["trial"];
    for (const std::string name : {"resolved-sweep.json", "trial-01/config.json"}) {
      Json config = read_json(temp_directory / "sweep" / name);
      if (name == "resolved-sweep.json") config["train"]["select_by"] = "accuracy";
      config["train"].erase("deterministic");
      write_json(temp_directory / "sweep" / name, config);
    }
    for (const char* name : {"best", "trial-02"}) fs::remove_all(temp_directory / "sweep" / name);

    EXPECT_THAT(expect_rejection(command + " --set train.select_by=loss"), HasSubstr("train.select_by"));
    const ProcessResult result = run_checked(command + " --json");
    EXPECT_THAT(result.stderr_text, AllOf(HasSubstr("trial-01 has already finished"), HasSubstr("training loss")));
    EXPECT_EQ(Json::parse(result.stdout_text)["best"]["trial"], best_trial);
  }
};

TEST_F(ExplicitSettings, RegressionRejectsAccuracyAndDefaultsToMae) {
  prepare_regression();
  const std::string message = "train.select_by must be one of";
  expect_rejections(
      {{"train config.json --set train.select_by=accuracy --out run", message},
       {R"(nas config.json --set train.select_by=accuracy --set 'sweep.grid={"train.lr": [1]}' --out s)", message}});
  EXPECT_EQ(train_and_get_selection_column(""), "val_mae");
  EXPECT_EQ(train_and_get_selection_column("--set train.select_by=rmse"), "val_rmse");
}

TEST_F(ExplicitSettings, ClassificationDefaultsToAccuracy) {
  prepare_cohort();
  EXPECT_EQ(train_and_get_selection_column("--set train.select_by=auto"), "val_accuracy");
}

TEST_F(ExplicitSettings, ReleasedClassificationSweepResumes) {
  prepare_cohort();
  expect_released_sweep_resumes();
}

TEST_F(ExplicitSettings, ReleasedRegressionSweepResumes) {
  prepare_regression();
  expect_released_sweep_resumes();
}

}  // namespace
}  // namespace cxrsev
