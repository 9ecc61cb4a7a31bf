// Tests the RSNA pipeline across commands, on phantoms.
#include "cli/cli_fixture.hpp"
#include "cxrsev/formats/tables/manifest.hpp"
#include "cxrsev/formats/tables/predictions.hpp"

namespace cxrsev {
namespace {

class Pipeline : public CliTest {
 protected:
  void train_branch(int tier, const std::string& extra_arguments = "") {
    run_and_parse_json(
        fmt::format(R"(train config.json --set 'data.classes={{"normal": "normal", "tier": "{}"}}' --out b{} {})",
                    tier_labels[tier - 1], tier, extra_arguments));
  }

  fs::path get_first_normal_image(const std::string& split) const {
    const Table rows = select_split(read_manifest(temp_directory / "split.csv"), split).table;
    return rows.get_column("path")[get_first_row_index(rows, "label", "normal")];
  }
};

TEST_F(Pipeline, DemoRunsEndToEnd) {
  const Json demo = run_and_parse_json("demo");
  EXPECT_EQ(demo["synthetic"], true);
  EXPECT_GT(read_json(temp_directory / "cxrsev-demo/test/binary/metrics.json")["metrics"]["auroc"]["value"], 0.95);
  EXPECT_GT(read_json(temp_directory / "cxrsev-demo/test/routed/metrics.json")["metrics"]["kappa"]["value"], 0.25);
  EXPECT_THAT(temp_directory.read(format_json_unquoted(demo["report"])),
              AllOf(HasSubstr("The data is synthetic"), HasSubstr("Under-triage")));
  EXPECT_THAT(run_checked("demo").stdout_text,
              AllOf(HasSubstr("0 steps ran and 23 were unchanged"), HasSubstr("synthetic")));
}

TEST_F(Pipeline, PaperStudyRunsWithSmallModel) {
  prepare_cohort();
  fs::copy(get_source_path("configs/rsna"), temp_directory / "configs", fs::copy_options::recursive);
  Json base_config = read_json(temp_directory / "configs/paper/base.json");
  base_config.merge_patch(
      {{"data", {{"image_size", 16}}}, {"model", {{"weights", "none"}}}, {"train", {{"epochs", 1}}}});
  write_json(temp_directory / "configs/paper/base.json", base_config);
  Json grid_config = read_json(temp_directory / "configs/paper/grid.json");
  grid_config["sweep"]["grid"]["model.name"] = {"vit_micro_8"};
  write_json(temp_directory / "configs/paper/grid.json", grid_config);
  Json four_class_config = read_json(temp_directory / "configs/paper/four-class.json");
  four_class_config["model"]["name"] = "vit_micro_8";
  write_json(temp_directory / "configs/paper/four-class.json", four_class_config);

  run_and_parse_json("run configs/paper/study.json --data data --out results");
  EXPECT_EQ(read_json(temp_directory / "results/test/four-class/metrics.json")["confusion"].size(), 4);
  EXPECT_EQ(read_output_table("results/tier3/trials.csv", "trial").size(), 6);
  // The phantoms do not reproduce the published values, so the check fails, but it must find every metric.
  const Json checks =
      Json::parse(run_cli("report results --json --check configs/paper/expected.json").stdout_text).at("checked");
  ASSERT_FALSE(checks.empty());
  for (const Json& check : checks) EXPECT_TRUE(check.at("found").is_number()) << check;
  EXPECT_THAT(
      expect_rejection("run configs/paper/study.json --data data --set metadata=data/metadata.csv --out results"),
      HasSubstr("manifest.csv would change"));
}

TEST_F(Pipeline, RoutingImagesMatchesRoutingProbabilities) {
  prepare_cohort();
  for (const int tier : {1, 2, 3}) train_branch(tier, "--set train.precision=fp32");
  EXPECT_EQ(run_and_parse_json("cross-infer b1 b2 b3 --split test --out cross")["responses"].size(), 12);
  EXPECT_EQ(run_and_parse_json("route cross/probabilities.csv --out from-table.csv")["split"], "test");
  run_and_parse_json("route --models b1 b2 b3 --images data/stage_2_train_images --out from-images.csv");
  run_and_parse_json("predict b2 split.csv --out predicted.csv");

  const Table expected = read_output_table("from-table.csv");
  ASSERT_GT(expected.size(), 0);
  for (const auto& [file, column] : {std::pair{"from-images.csv", "p2"}, {"predicted.csv", "p_tier"}}) {
    const Table actual = read_output_table(file);
    for (size_t row = 0; row < expected.size(); ++row) {
      const size_t actual_row = build_row_index(actual.get_column("id")).at(expected.get_column("id")[row]);
      EXPECT_NEAR(read_probability_column(actual, column)[actual_row], read_probability_column(expected, "p2")[row],
                  1e-5)
          << file;
    }
  }
  EXPECT_THAT(expect_rejection("cross-infer b3 b2 b1 --out x"), HasSubstr("the order is mild, moderate, severe"));
  EXPECT_THAT(expect_rejection("predict b1 split.csv --out b1/predictions.csv"), HasSubstr("belongs to the run"));
}

TEST_F(Pipeline, DetectsTrainingOverlap) {
  prepare_cohort();
  run_and_parse_json("split tiers.csv --seed 1 --out other.csv");
  for (const int tier : {1, 2, 3}) train_branch(tier, tier == 3 ? "--set data.manifest=other.csv" : "");
  EXPECT_THAT(expect_rejection("cross-infer b1 b2 b3 --out x"), HasSubstr("splits conflict"));
  EXPECT_THAT(expect_rejection("evaluate b1 --manifest other.csv --split test"), HasSubstr("were used in training"));
  EXPECT_GT(run_and_parse_json("evaluate b1 --manifest other.csv --split val --leave-out-seen")["left_out"], 0);
  EXPECT_EQ(run_and_parse_json("evaluate b1 --split train")["split"], "train");

  fs::copy_file(get_first_normal_image("train"), temp_directory / "renamed.dcm");
  temp_directory.write("copy.csv", "id,path,label\nnew,renamed.dcm,normal\n");
  EXPECT_THAT(expect_rejection("evaluate b1 --manifest copy.csv"), HasSubstr("were used in training: new"));
  run_and_parse_json("export split.csv --size 20 --out converted");
  run_and_parse_json("index converted --out converted.csv");
  EXPECT_THAT(expect_rejection("evaluate b1 --manifest converted.csv"), HasSubstr("were used in training"));
}

TEST_F(Pipeline, TrainingDoesNotReadTestImages) {
  prepare_cohort();
  for (const fs::path& file :
       get_image_paths(select_split(read_manifest(temp_directory / "split.csv"), "test").table)) {
    fs::remove(file);
  }
  EXPECT_GE(run_and_parse_json("train config.json --out run")["best_epoch"], 1);
}

TEST_F(Pipeline, ReportsEveryUnreadableImage) {
  prepare_cohort();
  fs::resize_file(get_first_normal_image("train"), 700);
  fs::remove(get_first_normal_image("val"));
  EXPECT_THAT(
      expect_rejection("train config.json --out run"),
      AllOf(HasSubstr(get_first_normal_image("train").string()), HasSubstr(get_first_normal_image("val").string())));
  EXPECT_EQ(run_and_parse_json("train config.json --set data.skip_unreadable=true --out run")["skipped"], 2);
  EXPECT_THAT(read_output_table("run/skipped.csv").get_column("split"), ElementsAre("train", "val"));
  EXPECT_EQ(run_and_parse_json("evaluate run")["skipped"], 1);
  EXPECT_THAT(expect_rejection("predict run split.csv --out p.csv"), HasSubstr("2 of"));
  EXPECT_EQ(run_and_parse_json("predict run split.csv --skip-unreadable --out p.csv")["skipped"], 2);
}

TEST_F(Pipeline, DifferentExperimentCannotOverwriteRun) {
  prepare_cohort();
  const Json initial_summary = run_and_parse_json("train config.json --out run");
  EXPECT_EQ(run_and_parse_json("train config.json --out run"), initial_summary);
  EXPECT_THAT(expect_rejection("train config.json --set train.lr=0.1 --out run"),
              HasSubstr("train.lr: 0.003, now 0.1"));
  fs::create_directory(temp_directory / "nested");
  fs::copy(temp_directory / "run", temp_directory / "nested/run");
  EXPECT_EQ(run_and_parse_json("train config.json --out nested/run"), initial_summary);

  run_and_parse_json("train config.json --set model.weights=nested/run --out tuned");
  fs::copy_file(temp_directory / "tuned/model.safetensors", temp_directory / "nested/run/model.safetensors",
                fs::copy_options::overwrite_existing);
  EXPECT_THAT(expect_rejection("train config.json --set model.weights=nested/run --out tuned"),
              HasSubstr("weights that differ"));
  fs::copy_file(get_first_normal_image("test"), get_first_normal_image("train"), fs::copy_options::overwrite_existing);
  EXPECT_THAT(expect_rejection("train config.json --out run"),
              AllOf(HasSubstr("different data"), Not(HasSubstr("corrupt"))));
}

TEST_F(Pipeline, CacheMissesOnlyIfImageOrSizeChanges) {
  prepare_cohort();
  run_and_parse_json("train config.json --out a");
  EXPECT_THAT(run_checked("train config.json --set train.lr=0.1 --out b").stderr_text, Not(HasSubstr("decoded")));
  EXPECT_THAT(run_cli("train config.json --set data.image_size=24 --out c").stderr_text, HasSubstr("decoded"));
  fs::copy_file(get_first_normal_image("test"), get_first_normal_image("train"), fs::copy_options::overwrite_existing);
  EXPECT_THAT(run_cli("train config.json --out d").stderr_text, HasSubstr("decoded 1 images"));
}

TEST_F(Pipeline, SweepKeepsOnlyBestWeightsDespiteDivergedTrial) {
  prepare_cohort();
  const std::string command =
      R"(nas config.json --set 'sweep.grid={"train.lr": [1e30, 0, 3e-3]}' --set sweep.keep_weights=best )"
      "--set train.select_by=loss --out sweep";
  const Json sweep = run_and_parse_json(command);
  EXPECT_EQ(sweep["best"]["trial"], 3);
  EXPECT_THAT(read_output_table("sweep/trials.csv", "trial").get_column("status"),
              ElementsAre("failed", "finished", "finished"));
  Paths weight_files = list_files(temp_directory / "sweep");
  std::erase_if(weight_files, [](const fs::path& file) { return file.extension() != ".safetensors"; });
  EXPECT_THAT(weight_files, ElementsAre(temp_directory / "sweep/best/model.safetensors",
                                        temp_directory / "sweep/trial-03/model.safetensors"));
  EXPECT_THAT(run_checked(command).stderr_text, Not(HasSubstr("training and")));
  fs::remove(temp_directory / "sweep/trial-03/model.safetensors");
  EXPECT_EQ(run_and_parse_json(command), sweep);
  EXPECT_THAT(expect_rejection(command + " --set train.epochs=4"), HasSubstr("a different config"));

  // The best/ directory is self-contained.
  fs::rename(temp_directory / "sweep/best", temp_directory / "moved");
  fs::remove_all(temp_directory / "sweep");
  EXPECT_EQ(run_and_parse_json("evaluate moved --manifest split.csv --split test")["split"], "test");
}

TEST_F(Pipeline, ExportRoundTripsThroughIndex) {
  prepare_cohort();
  const Json export_summary = run_and_parse_json("export split.csv --by-split --out exported");
  const Json index_summary = run_and_parse_json("index exported --out indexed.csv");
  EXPECT_EQ(index_summary["layout"], "split_folders");
  EXPECT_EQ(index_summary["counts"], export_summary["counts"]);
  run_and_parse_json("train config.json --out from-dicom");
  run_and_parse_json("train config.json --set data.manifest=exported/manifest.csv --out from-png");
  EXPECT_TRUE(temp_directory.read("from-dicom/model.safetensors") == temp_directory.read("from-png/model.safetensors"));
  EXPECT_THAT(expect_rejection("export split.csv --out exported"), HasSubstr("not part of this export"));
}

}  // namespace
}  // namespace cxrsev
