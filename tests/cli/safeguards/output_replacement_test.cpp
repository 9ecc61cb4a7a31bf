// Tests which existing files individual commands replace or remove when they run again.
#include "cli/cli_fixture.hpp"

namespace cxrsev {
namespace {

using OutputReplacement = CliTest;

TEST_F(OutputReplacement, RejectsDroppingManifestColumns) {
  prepare_cohort();
  EXPECT_THAT(expect_rejection("stratify manifest.csv --out split.csv"), HasSubstr("lacks: split"));
  Table annotated_manifest = read_output_table("tiers.csv");
  annotated_manifest.set_column("notes", Strings(annotated_manifest.size(), "checked"));
  write_csv(temp_directory / "tiers.csv", annotated_manifest);
  EXPECT_THAT(expect_rejection("stratify manifest.csv --out tiers.csv"), HasSubstr("lacks: notes"));
  run_and_parse_json("split tiers.csv --folds 3 --out split.csv");
  run_and_parse_json("split tiers.csv --seed 2 --out split.csv");
}

TEST_F(OutputReplacement, StudyDoesNotOverwriteUserManifest) {
  prepare_cohort();
  temp_directory.write("study.json", R"({"variables": {"seed": 1}, "steps": [
      {"name": "split", "run": ["split", "tiers.csv", "--seed=${seed}", "--out=${out}/manifest.csv"]}]})");
  temp_directory.write("results/manifest.csv", temp_directory.read("split.csv"));
  EXPECT_THAT(expect_rejection("run study.json --out results"), HasSubstr("this study did not write it"));
  run_and_parse_json("run study.json --out results --force");
  run_and_parse_json("run study.json --out results --set seed=2");
}

TEST_F(OutputReplacement, DecisionColumnDoesNotImplyPredictions) {
  prepare_cohort();
  run_and_parse_json("train config.json --out run");
  Table manifest = read_output_table("tiers.csv");
  for (const char* name : {"decision", "p_f_ratio"}) manifest.set_column(name, Strings(manifest.size(), "1"));
  write_csv(temp_directory / "clinical.csv", manifest);
  for (const char* seed : {"1", "2"})
    run_and_parse_json(fmt::format("split clinical.csv --seed {} --out clinical-split.csv", seed));
  temp_directory.write("reader.csv", "id,label,decision,notes\na,normal,normal,clear\n");
  for (const std::string file : {"clinical-split.csv", "reader.csv"})
    EXPECT_THAT(expect_rejection("predict run split.csv --out " + file), HasSubstr("is not a predictions table"));
}

TEST_F(OutputReplacement, StudyDoesNotOverwriteTrainingData) {
  prepare_cohort();
  temp_directory.write("study.json", R"({"variables": {"size": 16, "seed": 1, "fraction": 0.5}, "steps": [
      {"name": "export", "run": ["export", "split.csv", "--size=${size}", "--out=${out}/png"]},
      {"name": "a", "run": ["train", "config.json", "--set=data.manifest=${out}/png/manifest.csv", "--out=${out}/a"]},
      {"name": "unused", "run": ["sample", "split.csv", "--share=${fraction}", "--out=${out}/unused.csv"]},
      {"name": "split", "run": ["split", "tiers.csv", "--seed=${seed}", "--out=${out}/split.csv"]},
      {"name": "b", "run": ["train", "config.json", "--set=data.manifest=${out}/split.csv", "--out=${out}/b"]}]})");
  run_and_parse_json("run study.json --out results");
  for (const auto& [assignment, file] :
       {std::pair{"size=24", "png/normal/phantom-00000.png"}, {"seed=2", "split.csv"}}) {
    const std::string bytes = temp_directory.read(fs::path("results") / file);
    EXPECT_THAT(run_cli(fmt::format("run study.json --out results --force --set {}", assignment)).stderr_text,
                HasSubstr("were trained from it"));
    EXPECT_TRUE(temp_directory.read(fs::path("results") / file) == bytes) << file;
  }
  run_and_parse_json("run study.json --out results --set fraction=0.25");

  Json stamp = read_json(temp_directory / "results/.steps/split.json");
  stamp.erase("cxrsev");
  write_json(temp_directory / "results/.steps/split.json", stamp);
  EXPECT_EQ(run_and_parse_json("run study.json --out results --set fraction=0.25")["steps"][3]["status"], "unchanged");
}

TEST_F(OutputReplacement, PredictRemovesOnlyItsStaleOverlays) {
  fs::copy(get_source_path("tests/stored"), temp_directory.path(), fs::copy_options::recursive);
  const std::string arguments = " v3/extent v1/images/phantom-00000.png ";
  run_and_parse_json("predict" + arguments + "--overlays --out p.csv");
  EXPECT_TRUE(fs::exists(temp_directory / "p-maps/overlays/phantom-00000.png"));
  run_and_parse_json("predict" + arguments + "--out p.csv");
  EXPECT_THAT(list_files(temp_directory / "p-maps"), testing::IsEmpty());
  run_and_parse_json("explain" + arguments + "--method opacity --out p-maps");
  run_and_parse_json("predict" + arguments + "--no-overlays --out p.csv");
  EXPECT_TRUE(fs::exists(temp_directory / "p-maps/overlays/phantom-00000.png"));
}

TEST_F(OutputReplacement, InspectReplacesOnlyUnmodifiedImages) {
  prepare_cohort();
  const std::string image_file = "data/stage_2_train_images/phantom-00000.dcm";
  run_and_parse_json(fmt::format("inspect {} --png images", image_file));
  run_and_parse_json(fmt::format("inspect {} --png images --size 8", image_file));
  temp_directory.write("images/phantom-00000.png", read_file_contents(get_source_path("tests/stored/v2/lungs.png")));
  EXPECT_THAT(expect_rejection(fmt::format("inspect {} --png images", image_file)), HasSubstr("--force"));
}

TEST_F(OutputReplacement, AuditRemovesStaleTables) {
  prepare_cohort();
  run_and_parse_json("audit split.csv --out audit");
  temp_directory.write("audit/notes.txt", "the user's text");
  run_and_parse_json("audit split.csv --no-images --out audit");
  EXPECT_THAT(list_files(temp_directory / "audit"),
              ElementsAre(temp_directory / "audit/audit.json", temp_directory / "audit/notes.txt"));
}

TEST_F(OutputReplacement, ReportEmbedsRadiographsOnlyOnRequest) {
  prepare_cohort();
  run_and_parse_json("report . --images");
  EXPECT_THAT(temp_directory.read("report/figures/gallery.svg"), HasSubstr("data:image/png"));
  const std::string gallery = temp_directory.read("report/figures/gallery.svg");
  const std::string encoded_image = gallery.substr(gallery.find("data:image/png"), 400);
  EXPECT_THAT(temp_directory.read("report/index.html"), HasSubstr(encoded_image));
  run_and_parse_json("report .");
  EXPECT_FALSE(fs::exists(temp_directory / "report/figures/gallery.svg"));
  EXPECT_THAT(temp_directory.read("report/index.html"), Not(HasSubstr(encoded_image)));
}

}  // namespace
}  // namespace cxrsev
