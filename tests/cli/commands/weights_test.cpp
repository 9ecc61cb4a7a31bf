// Tests the download command, and the resolution of pretrained weights before training starts.
#include "cli/cli_fixture.hpp"
#include "support/mock_hub_server.hpp"

namespace cxrsev {
namespace {

class Weights : public CliTest {
 protected:
  ProcessResult run_online(const std::string& arguments) {
    return run_cli(arguments,
                   "export no_proxy=127.0.0.1 HF_HUB_CACHE=hub HF_HUB_OFFLINE=0 HF_ENDPOINT=" + hub.endpoint());
  }
  ProcessResult run_offline(const std::string& arguments) {
    return run_cli(arguments, "export HF_HUB_CACHE=hub HF_HUB_OFFLINE=1");
  }

  MockHubServer hub;
};

TEST_F(Weights, DownloadPopulatesCacheForOfflineUse) {
  temp_directory.write("sweep.json", R"({"model": {"name": "vit_micro_8"}, "sweep": {"grid": {
      "model.weights": ["none", "hf:owner/name", "local.safetensors"], "train.lr": [1, 2]}}})");
  EXPECT_THAT(run_offline("download sweep.json").stderr_text, HasSubstr("HF_HUB_OFFLINE is set"));

  const ProcessResult online_result = run_online("download sweep.json --json");
  ASSERT_EQ(online_result.exit_code, 0) << online_result.stderr_text;
  const Json weights = Json::parse(online_result.stdout_text)["weights"];
  ASSERT_EQ(weights.size(), 1);
  EXPECT_EQ(weights[0]["id"], "owner/name");
  EXPECT_EQ(temp_directory.read(format_json_unquoted(weights[0]["file"])), "weights");
  EXPECT_EQ(run_offline("download sweep.json --json").stdout_text, online_result.stdout_text);
}

TEST_F(Weights, DownloadResolvesShippedStudiesWithoutData) {
  const std::map<std::string, Strings> expected_ids{
      {"rsna/quick/study.json", {"vit_tiny_patch16_224"}},
      {"rsna/small/study.json", {"vit_tiny_patch16_224"}},
      {"rsna/extent/study.json --set model=resnet18", {"resnet18"}},
      {"rsna/paper/study.json", {"base_patch16", "base_patch32", "large_patch16", "large_patch32"}},
      {"rsna/paper/extended.json", {"base_patch16", "large_patch16"}},
      {"kermany/paper.json",
       {"resnet50", "densenet121", "efficientnet_b4", "efficientnetv2_s", "inception_v3", "vgg16", "convnext_tiny",
        "swin_tiny", "vit_base_patch16_224.augreg"}},
      {"tmf-rse/ralo.json", {"resnet18", "dinov3"}}};
  for (const auto& [arguments, ids] : expected_ids) {
    const ProcessResult result = run_offline("download $SOURCE/configs/" + arguments);
    EXPECT_EQ(result.exit_code, 2) << arguments;
    EXPECT_EQ(std::ranges::count_if(split_text(result.stderr_text, '\n'),
                                    [](const std::string& line) { return line.find(" of hf:") != std::string::npos; }),
              ids.size())
        << result.stderr_text;
    for (const std::string& id : ids) EXPECT_THAT(result.stderr_text, HasSubstr(id)) << arguments;
  }
}

TEST_F(Weights, DownloadResolvesConfigFromEarlierStep) {
  temp_directory.write("config.json", R"({"model": {"name": "vit_ti_16"}})");
  temp_directory.write("study.json", R"({"steps": [
      {"name": "first", "run": ["train", "config.json", "--out=${out}/first"]},
      {"name": "second", "run": ["train", "${out}/first/config.json", "--set=model.name=resnet18", "--out=${out}/second"]}]})");
  EXPECT_THAT(run_offline("download study.json").stderr_text, AllOf(HasSubstr("vit_tiny"), HasSubstr("resnet18")));
}

TEST_F(Weights, DownloadRejectsUnknownSelectionMetricOrObjective) {
  temp_directory.write("config.json", R"({"model": {"name": "vit_micro_8", "weights": "none"}})");
  expect_rejections({{"download config.json --set train.select_by=bogus", "train.select_by must be one of"},
                     {"download config.json --set model.objective=bogus", "model.objective must be one of"}});
}

TEST_F(Weights, NasRejectsUnavailableWeightsBeforeFirstTrial) {
  prepare_cohort();
  temp_directory.write("sweep.json", R"({"extends": "config.json",
      "sweep": {"grid": {"model.weights": ["none", "absent.safetensors", "hf:owner/absent"]}}})");
  const ProcessResult result = run_online("nas sweep.json --out sweep");
  EXPECT_EQ(result.exit_code, 2);
  EXPECT_THAT(result.stderr_text, AllOf(HasSubstr("absent.safetensors"), HasSubstr("hf:owner/absent")));
  EXPECT_FALSE(fs::exists(temp_directory / "sweep"));
}

TEST_F(Weights, StudyRejectsUnavailableWeightsBeforeTraining) {
  prepare_cohort();
  temp_directory.write("study.json", R"({"variables": {"weights": ""}, "steps": [
      {"name": "first", "run": ["train", "config.json", "--out=${out}/first"]},
      {"name": "second", "run": ["train", "${out}/first/config.json", "--set=model.weights=${weights}",
                                 "--out=${out}/second"]}]})");
  const ProcessResult result = run_offline("run study.json --set weights=hf:owner/absent --out results");
  EXPECT_EQ(result.exit_code, 2);
  EXPECT_THAT(result.stderr_text, HasSubstr("hf:owner/absent"));
  EXPECT_FALSE(fs::exists(temp_directory / "results/first"));

  // Weights that an earlier step will write are accepted, although they do not exist when the study starts.
  run_and_parse_json("run study.json --set weights=results/first --out results");
  EXPECT_TRUE(fs::exists(temp_directory / "results/second/summary.json"));
}

TEST_F(Weights, FinishedSweepDoesNotRequireInitialWeights) {
  prepare_cohort();
  run_and_parse_json("train config.json --out initial");
  temp_directory.write("sweep.json", R"({"extends": "config.json", "model": {"weights": "initial"},
      "sweep": {"grid": {"train.lr": [1e-3, 1e-4]}}})");
  const Json initial_sweep = run_and_parse_json("nas sweep.json --out sweep");
  fs::remove_all(temp_directory / "initial");
  EXPECT_EQ(run_and_parse_json("nas sweep.json --out sweep"), initial_sweep);
}

}  // namespace
}  // namespace cxrsev
