// Tests a copy of the RSNA data set that is resized, converted to PNG and incomplete.
#include "cli/cli_fixture.hpp"
#include "cxrsev/cohort/phantoms.hpp"
#include "cxrsev/formats/tables/manifest.hpp"
#include "cxrsev/imaging/image.hpp"
#include "cxrsev/imaging/writers.hpp"

namespace cxrsev {
namespace {

class ResizedRsna : public CliTest {
 protected:
  // Writes every image that is not labeled not_normal to png/, at half size.
  void SetUp() override {
    write_phantoms(temp_directory / "data", {.image_count = 160, .image_size = 32});
    run_and_parse_json(annotate_command + " --images data/stage_2_train_images --out original.csv");
    original_manifest = read_manifest(temp_directory / "original.csv");
    for (size_t row = 0; row < original_manifest.size(); ++row) {
      if (original_manifest.get_column("label")[row] == "not_normal") continue;
      temp_directory.write("png/" + original_manifest.get_column("id")[row] + ".png",
                           encode_png(render_image(read_image(original_manifest.get_column("path")[row]), 16, 16), 16));
    }
    not_normal_count = count_values(original_manifest.get_column("label")).at("not_normal");
  }

  const std::string annotate_command = "annotate-extent --labels data/stage_2_train_labels.csv";
  const std::string annotate_copy_command =
      annotate_command + " --images png --source-size 32 --metadata original.csv --out copy.csv";
  Table original_manifest;
  size_t not_normal_count = 0;
};

TEST_F(ResizedRsna, MissingNotNormalImagesFailOnlyCommandsThatUseThem) {
  EXPECT_EQ(run_and_parse_json(annotate_copy_command)["missing"], not_normal_count);
  const Json expected_tiers = run_and_parse_json("stratify original.csv --out expected.csv");
  EXPECT_EQ(run_and_parse_json("stratify copy.csv --out tiers.csv"), expected_tiers);

  EXPECT_THAT(expect_rejection("inspect copy.csv"), HasSubstr("--skip-missing"));
  EXPECT_THAT(expect_rejection("stratify copy.csv --keep-not-normal --out kept.csv"), HasSubstr("--skip-missing"));
  EXPECT_EQ(run_and_parse_json("stratify copy.csv --keep-not-normal --skip-missing --out kept.csv"), expected_tiers);
}

TEST_F(ResizedRsna, MissingCohortImageRequiresSkipMissing) {
  const std::string id = original_manifest.get_column("id")[get_first_row_index(original_manifest, "label", "opacity")];
  fs::remove(temp_directory / "png" / (id + ".png"));
  EXPECT_THAT(expect_rejection(annotate_copy_command), AllOf(HasSubstr(id), HasSubstr("--skip-missing")));

  const Json cohort = run_and_parse_json(annotate_copy_command + " --skip-missing");
  EXPECT_EQ(cohort["missing"], not_normal_count + 1);
  EXPECT_EQ(cohort["images"], original_manifest.size() - not_normal_count - 1);
  EXPECT_EQ(get_image_paths(read_manifest(temp_directory / "copy.csv")).size(), cohort["images"]);
}

TEST_F(ResizedRsna, EveryStudyForwardsImageVariables) {
  for (const std::string study : {"quick", "small", "paper", "extent"}) {
    const Json plan =
        run_and_parse_json("run $SOURCE/configs/rsna/" + study +
                           "/study.json --data data --set images=png --set source_size=32 --set skip_missing=true "
                           "--set thresholds=1,2 --dry-run --out results");
    EXPECT_THAT(plan["steps"][0]["arguments"].get<Strings>(),
                testing::IsSupersetOf({"--images=png", "--source-size=32", "--skip-missing=true"}))
        << study;
    EXPECT_THAT(plan["steps"][1]["arguments"].get<Strings>(), testing::Contains("--thresholds=1,2")) << study;
  }
}

}  // namespace
}  // namespace cxrsev
