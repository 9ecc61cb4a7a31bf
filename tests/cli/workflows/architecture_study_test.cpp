// Tests the steps of the nine-architecture study on phantoms.
#include "cli/cli_fixture.hpp"
#include "cxrsev/cohort/phantoms.hpp"
#include "cxrsev/formats/tables/manifest.hpp"

namespace cxrsev {
namespace {

using ArchitectureStudy = CliTest;

TEST_F(ArchitectureStudy, ProfileMatchesPublishedModelCosts) {
  const Json inception_profile = run_and_parse_json("profile inception_v3");
  EXPECT_EQ(inception_profile["parameters"], 21'789'666);
  EXPECT_NEAR(inception_profile["gflops"], 5.73, 0.005);
  EXPECT_GT(inception_profile["latency_ms"], 0);
  EXPECT_EQ(run_and_parse_json("profile resnet18 --image-size 64 --classes 1000")["parameters"], 11'689'512);
}

TEST_F(ArchitectureStudy, ProfileRejectsInvalidModelOrImageSize) {
  EXPECT_THAT(expect_rejection("profile resnet"), HasSubstr("resnet50"));
  EXPECT_THAT(expect_rejection("profile vgg16 --image-size 32"), HasSubstr("at least 64"));
}

TEST_F(ArchitectureStudy, BatchNormStatisticsSurviveSaveAndReload) {
  prepare_cohort();
  const std::string training_arguments =
      " config.json --set model.name=resnet18 --set data.image_size=64 --set train.epochs=2 "
      "--set train.start_scale=0.5 --set augment.contrast=0.1";
  run_and_parse_json("train" + training_arguments + " --out reference");
  run_and_parse_json(
      "nas" + training_arguments +
      R"( --set 'sweep.grid={"train.lr": [3e-3, 0]}' --set sweep.strategy=halving --set sweep.halving_rounds=2 --set sweep.halving_factor=2 --out sweep)");
  EXPECT_EQ(read_output_table("sweep/best/history.csv", "epoch").get_column("val_loss"),
            read_output_table("reference/history.csv", "epoch").get_column("val_loss"));
  EXPECT_NEAR(run_and_parse_json("evaluate reference --manifest split.csv")["metrics"]["brier"]["value"],
              run_and_parse_json("evaluate reference")["metrics"]["brier"]["value"], 1e-3);
  EXPECT_THAT(expect_rejection("explain reference split.csv --method rollout --out saliency"),
              HasSubstr("use --method grad-cam"));
}

TEST_F(ArchitectureStudy, ReportCollectsEveryAnalysis) {
  prepare_cohort();
  for (const auto& [name, config_override] :
       {std::pair{"a", "train.seed=42"}, {"b", "train.seed=1"}, {"c", "augment.flip=false"}}) {
    run_and_parse_json(fmt::format("train config.json --set {1} --out runs/{0}", name, config_override));
    run_and_parse_json(fmt::format("evaluate runs/{0} --split test --out test/{0}", name));
  }
  const Json ensemble = run_and_parse_json("ensemble runs/* --measure-test-optimism --out ensemble");
  run_and_parse_json("profile runs/c --out cost.csv");

  write_phantoms(temp_directory / "external-data", {.image_count = 40, .image_size = 48});
  run_and_parse_json(
      "annotate-extent --labels external-data/stage_2_train_labels.csv --images external-data/stage_2_train_images "
      "--out other.csv");
  Table external_manifest = read_manifest(temp_directory / "other.csv");
  Strings ids = external_manifest.get_column("id");
  for (std::string& id : ids) id += "-other";
  external_manifest.set_column("id", ids);
  save_manifest(temp_directory / "other.csv", external_manifest);
  run_and_parse_json(
      "sample other.csv --map normal=normal --map opacity=severe --map not_normal= --per-class 10 --out external.csv");
  const Json external_evaluation =
      run_and_parse_json("evaluate runs/a --manifest external.csv --internal runs/a --out external/a");

  EXPECT_THAT(expect_rejection("evaluate runs/a --manifest external.csv --internal test/b/predictions.csv"),
              HasSubstr("different models"));

  run_and_parse_json("report . --resamples 100");
  const Json report_values = read_json(temp_directory / "report/report.json")["numbers"];
  const auto get_accuracy = [&](const std::string& name) {
    return report_values.at("ranking-test/test/" + name + "/accuracy").get<double>();
  };
  EXPECT_DOUBLE_EQ(report_values.at("seeds/test/a/mean"), (get_accuracy("a") + get_accuracy("b")) / 2);
  EXPECT_DOUBLE_EQ(report_values.at("ablation/test/c/difference"), get_accuracy("c") - get_accuracy("a"));
  EXPECT_DOUBLE_EQ(external_evaluation["gap"]["accuracy"]["value"],
                   get_accuracy("a") - external_evaluation["metrics"]["accuracy"]["value"].get<double>());
  EXPECT_EQ(report_values.at("external/external/a/accuracy_gap"), external_evaluation["gap"]["accuracy"]["value"]);
  EXPECT_EQ(report_values.at("optimism/ensemble/test/optimism"), ensemble["test_optimism"]["optimism"]);
  EXPECT_EQ(report_values.at("efficiency/runs/c/16/test_accuracy"), get_accuracy("c"));
  EXPECT_THAT(temp_directory.read("report/tables/settings.csv"), HasSubstr("false for runs/c"));
  EXPECT_THAT(temp_directory.read("report/tables/models.csv"), Not(HasSubstr("member")));
}

}  // namespace
}  // namespace cxrsev
