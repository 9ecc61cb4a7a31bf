// Tests training and evaluation with severity scores, lung masks and embeddings.
#include "cli/workflows/severity_fixture.hpp"
#include "cxrsev/formats/tables/regression_predictions.hpp"

namespace cxrsev {
namespace {

using SeverityModel = SeverityTest;

TEST_F(SeverityModel, PseudonymousIdsResolveAuxiliaryInputsByFileName) {
  std::string csv = "file,label,patient,split\n";
  for (int i = 0; i < 8; ++i) {
    write_chest(fmt::format("in/SMITH_{}.png", i), fmt::format("masks/SMITH_{}.png", i),
                SyntheticChest(i % 4, i % 3, i));
    csv += fmt::format("SMITH_{0},{1},{0},{2}\n", i, i % 4, i < 5 ? "train" : "val");
  }
  temp_directory.write("sheet.csv", csv);
  write_vlm();
  run_and_parse_json("embed in --masks masks --model vlm.gguf --projector projector.gguf --out zones.safetensors");
  run_and_parse_json("index in --labels sheet.csv --key file --out manifest.csv");
  Table manifest = read_output_table("manifest.csv");
  manifest.set_column("extent", manifest.get_column("label"));
  write_csv(temp_directory / "manifest.csv", manifest);
  temp_directory.write("in/SMITH_0.png", "corrupt");
  temp_directory.write("config.json", R"({
    "data": {"manifest": "manifest.csv", "image_size": 32, "targets": ["extent"], "masks": "masks",
             "embeddings": "zones.safetensors", "skip_unreadable": true},
    "model": {"name": "tmf_rse", "encoder": "vit_micro_8", "weights": "none"}, "train": {"epochs": 1}})");
  const ProcessResult result = run_cli("train config.json --out run");
  ASSERT_EQ(result.exit_code, 0) << result.stderr_text;
  EXPECT_THAT(result.stderr_text, HasSubstr("SMITH_0.png"));
  EXPECT_THAT(read_output_table("run/skipped.csv").get_column("id"), ElementsAre(manifest.get_column("id")[0]));
  for (const fs::path& file : list_files(temp_directory / "run"))
    EXPECT_THAT(read_file_contents(file), Not(HasSubstr("SMITH"))) << file;
}

TEST_F(SeverityModel, RegressionSweepWorksEndToEnd) {
  prepare_ralo();
  run_and_parse_json("split ralo.csv --keep-test --ratios 65,35,0 --out wide.csv");
  const Json sweep = run_and_parse_json(
      R"(nas config.json --set data.manifest=wide.csv --set model.name=vit_micro_8 --set model.encoder=dinov3_s )"
      R"(--set train.epochs=40 --set 'sweep.grid={"train.lr": [0, 3e-3]}' --out out/sweep)");
  EXPECT_EQ(sweep["best"]["trial"], 2);
  EXPECT_LT(sweep["best"]["min_val_mae"].get<double>(), 1.1);
  run_and_parse_json("predict out/sweep/best ralo.csv --out out/all.csv");
  const Table rows = read_output_table("out/all.csv");
  ASSERT_EQ(rows.size(), 60);
  EXPECT_THAT(read_required_numbers(rows, "extent_low"),
              testing::Pointwise(testing::Le(), read_required_numbers(rows, "extent_pred")));
  EXPECT_THAT(read_required_numbers(rows, "extent_low"),
              testing::Pointwise(testing::Lt(), read_required_numbers(rows, "extent_high")));
  run_and_parse_json("report out");
  EXPECT_TRUE(fs::exists(temp_directory / "out/report/figures/sweep-sweep-mae.svg"));
  EXPECT_THAT(expect_rejection("compare out/sweep/trial-01 out/sweep/trial-02"),
              HasSubstr("predicts regression targets, but this command requires classes"));
}

TEST_F(SeverityModel, LungMaskedClassifierRequiresValidMasks) {
  prepare_ralo();
  Table rows = read_output_table("ralo.csv");
  Strings labels;
  for (const double extent : read_required_numbers(rows, "extent"))
    labels.emplace_back(extent < 4 ? "normal" : "severe");
  rows.set_column("label", labels);
  write_csv(temp_directory / "ralo.csv", rows);
  Pixels single_lung_mask = SyntheticChest(0, 0, 0).mask;
  for (int pixel_index = 0; pixel_index < image_size * image_size; ++pixel_index)
    single_lung_mask[pixel_index] *= 2 * (pixel_index % image_size) / image_size;
  temp_directory.write("masks/3.png", encode_png(single_lung_mask, image_size));
  const ProcessResult training_result = run_cli(
      "train config.json --set model.name=vit_micro_8 --set model.encoder=dinov3_s --set data.targets=[] "
      "--set data.lung_masked=true --set train.precision=fp32 --out run");
  EXPECT_THAT(training_result.stderr_text, HasSubstr("1 of 40 lung masks are nearly all on one side: 3"));
  EXPECT_EQ(run_and_parse_json("evaluate run --split test")["images"], 20);
  EXPECT_THAT(expect_rejection("predict run ralo.csv --out p.csv"), HasSubstr("lung masks are required"));

  temp_directory.write("masks/5.png", encode_png(Pixels(single_lung_mask.size()), image_size));
  fs::remove(temp_directory / "masks/6.png");
  EXPECT_THAT(expect_rejection("predict run ralo.csv --masks masks --out p.csv"),
              AllOf(HasSubstr("5.png is empty"), HasSubstr("6.png has no lung mask")));
  run_and_parse_json("predict run ralo.csv --masks masks --skip-unreadable --out p.csv");
  run_and_parse_json("predict run ralo/CXR_images_scored/7.png --masks masks --out one.csv");
  EXPECT_NEAR(read_required_numbers(read_output_table("p.csv"), "p_severe")[5],
              read_required_numbers(read_output_table("one.csv"), "p_severe")[0], 1e-3);
}

TEST_F(SeverityModel, EvaluateCalibratesIntervalsOnValidationRows) {
  std::string text = "id,split,y,y_pred,y_aleatoric,y_epistemic\n";
  // Every standard deviation is 0.1. The errors range from 0.1 to 1.9 on validation, and from 0.05 to 1.95 on test.
  for (int i = 1; i < 20; ++i) text += fmt::format("v{},val,5,{},0.0075,0.0025\n", i, 5 + i / 10.0);
  for (int i = 0; i < 20; ++i) text += fmt::format("t{},test,5,{},0.0075,0.0025\n", i, 4.95 - i / 10.0);
  temp_directory.write("p.csv", text);
  const Json evaluation = run_and_parse_json("evaluate p.csv --split test");
  EXPECT_NEAR(evaluation["metrics"]["mae"]["value"], 1, 1e-9);
  const Json& coverage_90 = evaluation["targets"]["y"]["coverage"]["0.9"];
  EXPECT_EQ(coverage_90["as_given"]["value"], 0.1);
  EXPECT_EQ(coverage_90["calibrated"]["value"], 0.9);
  EXPECT_NEAR(coverage_90["width"]["value"], 3.6, 1e-9);
  EXPECT_FALSE(run_and_parse_json("evaluate p.csv")["targets"]["y"]["coverage"]["0.9"].contains("calibrated"));
}

}  // namespace
}  // namespace cxrsev
