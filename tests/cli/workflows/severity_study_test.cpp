// Tests the studies in configs/tmf-rse on synthetic data.
#include "cli/workflows/severity_fixture.hpp"
#include "cxrsev/formats/tables/regression_predictions.hpp"

namespace cxrsev {
namespace {

using SeverityStudy = SeverityTest;
using SlowSeverityStudy = SeverityTest;

TEST_F(SlowSeverityStudy, RaloStudyRunsEndToEnd) {
  write_ralo();
  write_vlm();
  for (int i = 0; i < 80; ++i)
    write_chest(fmt::format("lungs/images/{}.png", i), fmt::format("lungs/masks/{}_mask.png", i),
                SyntheticChest(i % 5, i % 3, 100 + i));
  const std::string study_command =
      "run $SOURCE/configs/tmf-rse/ralo.json --data ralo --set unet_weights=none --set unet_epochs=4 "
      "--set vlm=vlm.gguf --set projector=projector.gguf " +
      small_model_flags;
  run_and_parse_json(study_command);
  const Json report_values = read_json(temp_directory / "out/report/report.json")["numbers"];
  EXPECT_GT(report_values["masks/test/unet/test/dice"], 0.85);
  const auto get_mae = [&](const char* model) {
    return report_values.at(fmt::format("scores/test/{}/test/extent/mae", model)).get<double>();
  };
  for (const char* model : {"image-mask", "image-vlm", "full"})
    EXPECT_NEAR(report_values.at(fmt::format("modalities/test/{}/test/extent/difference", model)),
                get_mae(model) - get_mae("image"), 1e-9);
  EXPECT_EQ(report_values["readers/test/full/test/extent/mae_between_readers"], 1);
  EXPECT_TRUE(report_values.contains("coverage/test/full/test/opacity/0.8/calibrated"));
  EXPECT_TRUE(fs::exists(temp_directory / "out/report/figures/sparsification-test-full-test-extent.svg"));
  EXPECT_THAT(run_cli(study_command).stdout_text, HasSubstr("0 steps ran"));
  EXPECT_THAT(expect_rejection("predict out/models/unet ralo/CXR_images_scored --out masks"),
              HasSubstr("is not identical to the new output"));
  write_tiny_language_model(temp_directory / "vlm.gguf", 2);
  EXPECT_THAT(expect_rejection(study_command), HasSubstr("with this model and these prompts"));
}

TEST_F(SeverityStudy, PerCovidReportCoversBothPhases) {
  write_per_covid();
  run_and_parse_json("run $SOURCE/configs/tmf-rse/per-covid.json --data ct --set masks=masks --set embeddings= " +
                     small_model_flags);
  const Table rows = read_output_table("out/augmented/manifest.csv");
  EXPECT_EQ(rows.size(), 48);
  EXPECT_EQ(rows.get_column("id")[16] + " " + rows.get_column("patient")[16] + " " + rows.get_column("percentage")[16],
            "val-Image_0004 val-1 100");
  const Json report_values = read_json(temp_directory / "out/report/report.json")["numbers"];
  EXPECT_EQ(report_values["modalities/models/image-mask/val/percentage/images"], 12);
  EXPECT_EQ(report_values["modalities/test/image-mask/test/percentage/images"], 12);
}

TEST_F(SeverityStudy, PerCovidPredictsUnlabeledTestSlices) {
  write_per_covid();
  write_vlm();
  fs::remove(temp_directory / "ct/Test.csv");
  const std::string study_command =
      "run $SOURCE/configs/tmf-rse/per-covid.json --data ct --set masks=masks --set vlm=vlm.gguf "
      "--set projector=projector.gguf " +
      small_model_flags;
  const ProcessResult result = run_cli(study_command);
  ASSERT_EQ(result.exit_code, 0) << result.stderr_text;
  EXPECT_THAT(result.stderr_text, Not(HasSubstr("is excluded")));
  EXPECT_THAT(read_output_table("out/augmented/manifest.csv").get_column("modality"),
              AllOf(Not(testing::IsEmpty()), testing::Each("CT")));
  const Json report_values = read_json(temp_directory / "out/report/report.json")["numbers"];
  for (const char* model : {"full", "image-vlm", "image-mask", "image"}) {
    const Table predictions = read_output_table(fmt::format("out/test/{}/predictions.csv", model));
    EXPECT_THAT(predictions.get_column("id"), testing::Each(testing::StartsWith("test-Image_")));
    EXPECT_EQ(read_required_numbers(predictions, "percentage_pred").size(), 12);
    EXPECT_EQ(read_json(temp_directory / fmt::format("out/results/validate-{}.json", model))["images"], 12);
    EXPECT_TRUE(report_values.contains(fmt::format("scores/models/{}/val/percentage/mae", model))) << model;
  }
  EXPECT_THAT(run_cli(study_command).stdout_text, HasSubstr("0 steps ran"));
}

TEST_F(SeverityStudy, PerCovidRunsWithoutTestSlices) {
  write_per_covid();
  fs::remove(temp_directory / "ct/Test.csv");
  fs::remove_all(temp_directory / "ct/Test");
  run_and_parse_json("run $SOURCE/configs/tmf-rse/per-covid.json --data ct --set masks=masks --set embeddings= " +
                     small_model_flags);
  EXPECT_EQ(read_json(temp_directory / "out/results/validate-image.json")["images"], 12);
  EXPECT_FALSE(fs::exists(temp_directory / "out/test"));
}

}  // namespace
}  // namespace cxrsev
