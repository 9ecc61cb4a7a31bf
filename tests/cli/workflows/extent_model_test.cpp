// Tests the extent objective, which predicts the tier, area and location of an opacity, and its cross-validation.
#include "cli/cli_fixture.hpp"
#include "cxrsev/cohort/phantoms.hpp"

namespace cxrsev {
namespace {

class ExtentModel : public CliTest {
 protected:
  void SetUp() override {
    write_phantoms(temp_directory / "data", {.image_count = 400, .image_size = 64});
    run_and_parse_json(
        "annotate-extent --labels data/stage_2_train_labels.csv --images data/stage_2_train_images "
        "--metadata data/metadata.csv --out manifest.csv");
    run_and_parse_json("stratify manifest.csv --keep-not-normal --out tiers.csv");
    run_and_parse_json("split tiers.csv --out split.csv");
    temp_directory.write("config.json", R"({
      "data": {"manifest": "split.csv", "image_size": 64},
      "model": {"name": "vit_micro_8", "weights": "none", "objective": "extent"},
      "train": {"epochs": 1, "batch_size": 16, "lr": 5e-3, "select_by": "loss"}})");
  }
};

// Training takes most of the time, so one test passes the model through every command. Localization succeeds only if
// the flip augmentation also flips the boxes.
TEST_F(ExtentModel, TrainedModelWorksEndToEnd) {
  run_and_parse_json("train config.json --set train.epochs=60 --set train.view_balanced=true --out run");
  const Json evaluation = run_and_parse_json("evaluate run --split test --out test");
  EXPECT_GT(evaluation["metrics"]["quadratic_kappa"]["value"], 0.6);
  EXPECT_GT(evaluation["area"]["pearson"]["value"], 0.6);
  EXPECT_GT(evaluation["subgroups"]["rsna_class"]["not_normal"]["images"], 0);
  const Json box_metrics =
      run_and_parse_json("explain run split.csv --split test --method opacity --out saliency")["boxes"]["metrics"];
  EXPECT_GT(box_metrics["share_inside"]["value"], 1.5 * box_metrics["chance"]["value"].get<double>());
  EXPECT_GT(box_metrics["pointing_game"]["value"], 0.7);
  run_and_parse_json("explain run split.csv --split test --overlays 0 --out grad-cam");

  run_and_parse_json("sample split.csv --split test --out new.csv");
  for (int repetition = 0; repetition < 2; ++repetition)
    run_and_parse_json("predict run new.csv --overlays --out predicted.csv");
  EXPECT_EQ(read_output_table("predicted.csv").get_column("area_pred"),
            read_output_table("test/predictions.csv").get_column("area_pred"));
  EXPECT_TRUE(fs::exists(temp_directory / "predicted-maps/overlays" /
                         (read_output_table("new.csv").get_column("id")[0] + ".png")));
  run_and_parse_json("predict run new.csv --no-overlays --out plain.csv");
  EXPECT_EQ(temp_directory.read("plain.csv"), temp_directory.read("predicted.csv"));
  EXPECT_FALSE(fs::exists(temp_directory / "plain-maps"));

  const Json conformal_summary = run_and_parse_json("conformal test/predictions.csv --calibrate run --out sets.csv");
  const Table set_table = read_output_table("sets.csv");
  double covered_count = 0;
  for (size_t row = 0; row < set_table.size(); ++row) {
    const Strings prediction_set = split_text(set_table.get_column("set")[row], '|');
    covered_count += contains(prediction_set, set_table.get_column("label")[row]) ? 1 : 0;
    EXPECT_EQ(set_table.get_column("decision")[row], prediction_set.size() == 1 ? prediction_set[0] : "uncertain");
  }
  EXPECT_DOUBLE_EQ(conformal_summary["metrics"]["coverage"]["value"],
                   covered_count / static_cast<double>(set_table.size()));
  EXPECT_FALSE(run_and_parse_json("conformal run/predictions.csv --out validation-sets.csv").contains("metrics"));
  EXPECT_THAT(expect_rejection("conformal test/predictions.csv --out o.csv"), HasSubstr("no validation rows"));
  EXPECT_THAT(expect_rejection("conformal test/predictions.csv --calibrate run --coverage 90 --out o.csv"),
              HasSubstr("--coverage"));

  for (const std::string file : {"split.csv", "run/history.csv"})
    expect_rejection("conformal test/predictions.csv --calibrate run --out " + file);
  EXPECT_THAT(expect_rejection("pool test/predictions.csv run/predictions.csv --out o.csv"), HasSubstr("split 'test'"));

  run_and_parse_json("report . --resamples 100");
  EXPECT_THAT(temp_directory.read("report/tables/area.csv"), HasSubstr("test"));
  EXPECT_THAT(temp_directory.read("report/tables/heat-maps.csv"), HasSubstr("opacity"));
}

TEST_F(ExtentModel, RejectsIncompatibleConfig) {
  Table edited_manifest = read_output_table("split.csv");
  edited_manifest.set_column("boxes", Strings(edited_manifest.size()));
  edited_manifest.remove_column("view");
  write_csv(temp_directory / "edited.csv", edited_manifest);
  const std::map<std::string, std::string> expected_messages{
      {"--set data.manifest=edited.csv", "must have boxes and an area"},
      {"--set data.manifest=edited.csv --set model.objective=auto --set train.view_balanced=true", "two or more views"},
      {R"(--set 'data.classes={"a": "normal", "b": "severity_3_severe", "c": "severity_2_moderate"}')", "every area"},
      {"--set model.name=vit_b_32 --set data.image_size=80", "multiple of 32"},
      {"--set model.name=vit_micro_8 --set model.frozen=true", "is incompatible with model.frozen"},
      {"--set model.name=unet", "requires a backbone"}};
  for (const auto& [overrides, message] : expected_messages)
    EXPECT_THAT(expect_rejection("train config.json --out run " + overrides), HasSubstr(message));
}

TEST_F(ExtentModel, TestFoldsPartitionCohort) {
  for (const int fold : {1, 2, 3}) {
    EXPECT_EQ(run_and_parse_json(fmt::format("split tiers.csv --folds 3 --test-fold {0} --out fold{0}.csv",
                                             fold))["patients_in_several_splits"],
              0);
    run_and_parse_json(fmt::format("sample fold{0}.csv --split test --out test{0}.csv", fold));
    Table test_rows = read_output_table(fmt::format("test{}.csv", fold));
    test_rows.remove_column("path");
    write_csv(temp_directory / fmt::format("test{}.csv", fold), test_rows);
  }
  EXPECT_EQ(run_and_parse_json("pool test1.csv test2.csv test3.csv --out pooled.csv")["images"],
            read_output_table("tiers.csv").size());
  EXPECT_THAT(expect_rejection("pool test1.csv pooled.csv --out o.csv"), HasSubstr("duplicate id"));

  // The report warns of training overlap until the manifests of all three folds are in the directory.
  Table predictions = read_output_table("pooled.csv");
  predictions.set_column("decision", predictions.get_column("label"));
  write_csv(temp_directory / "folds/pooled.csv", predictions);
  for (const std::string name : {"fold1.csv", "fold2.csv", "fold3.csv"}) {
    fs::copy(temp_directory / name, temp_directory / "folds");
    const std::string output = run_checked("report folds --no-images --resamples 100").stdout_text;
    EXPECT_EQ(output.find("or threshold selection: pooled") != std::string::npos, name != "fold3.csv") << output;
  }
}

TEST_F(ExtentModel, RestratifyingExcludesNotNormalImages) {
  run_and_parse_json("split tiers.csv --folds 3 --test-fold 1 --out fold1.csv");
  EXPECT_GT(run_and_parse_json("stratify fold1.csv --out restratified.csv")["not_normal_left_out"], 0);
  run_and_parse_json("stratify manifest.csv --out expected.csv");
  for (const char* column : {"id", "label"})
    EXPECT_EQ(read_output_table("restratified.csv").get_column(column),
              read_output_table("expected.csv").get_column(column));
}

}  // namespace
}  // namespace cxrsev
