// Tests the report command.
#include "cli/cli_fixture.hpp"
#include "cxrsev/formats/tables/manifest.hpp"

namespace cxrsev {
namespace {

class Report : public CliTest {
 protected:
  void SetUp() override { prepare_cohort(); }
};

TEST_F(Report, IsReproducibleFromTablesOnly) {
  run_and_parse_json(R"(nas config.json --set 'sweep.grid={"train.lr": [1e-3, 3e-3]}' --out sweep)");
  const Json evaluation = run_and_parse_json("evaluate sweep/best --split test --out test/severe");
  run_and_parse_json("report . --no-images");
  const auto files = read_directory_files("report");
  for (const char* name : {"tables/sweep-sweep.tex", "figures/box-heat-map.svg", "figures/training-sweep-loss.svg",
                           "figures/roc-test-severe-test.svg"}) {
    EXPECT_TRUE(files.contains(name)) << name;
  }
  const Json report_values = read_json(temp_directory / "report/report.json")["numbers"];
  EXPECT_EQ(report_values["probabilities/test/severe/test/auroc"], evaluation["metrics"]["auroc"]["value"]);
  EXPECT_TRUE(report_values.contains("baselines/test/severe/test/view"));

  for (const fs::path& file : list_files(temp_directory.path())) {
    if (file.extension() != ".csv" && file.extension() != ".json") continue;
    temp_directory.write("copy" / file.lexically_relative(temp_directory.path()), read_file_contents(file));
  }
  run_and_parse_json("report copy --threads 1");
  EXPECT_TRUE(read_directory_files("copy/report") == files);
}

TEST_F(Report, ReplacesOnlyGeneratedFiles) {
  temp_directory.write("user/index.html", "the user's text");
  EXPECT_THAT(expect_rejection("report . --out user"), HasSubstr("--force"));
  temp_directory.write("model.csv", "id,label,decision\n1,normal,normal\n2,<i>,normal\n");
  run_and_parse_json("report . --images");
  EXPECT_THAT(temp_directory.read("report/index.html"),
              AllOf(HasSubstr("data:image/png;base64,iVBOR"), HasSubstr("&#60;i&#62;"), Not(HasSubstr("<i>"))));
  temp_directory.write("report/figures/user.svg", "the user's text");
  ASSERT_TRUE(fs::exists(temp_directory / "report/tables/performance.csv"));
  fs::remove(temp_directory / "model.csv");
  run_and_parse_json("report .");
  EXPECT_FALSE(fs::exists(temp_directory / "report/tables/performance.csv"));
  EXPECT_TRUE(fs::exists(temp_directory / "report/figures/user.svg"));
}

TEST_F(Report, DetectsTrainingOverlapFromManifest) {
  const Table train_rows = select_split(read_output_table("split.csv"), "train").table;
  Table predictions;
  for (const char* name : {"id", "label"}) predictions.set_column(name, train_rows.get_column(name));
  predictions.set_column("decision", train_rows.get_column("label"));
  write_csv(temp_directory / "overlap.csv", predictions);
  EXPECT_THAT(format_json(run_and_parse_json("report .")["cautions"]),
              HasSubstr("or threshold selection: overlap (all)"));
}

TEST_F(Report, WarnsAboutUnusableTables) {
  temp_directory.write("digits.csv", "id,label,p_1\na,0,0.2\nb,1,0.7\n");
  temp_directory.write("other.csv", "image,label,score\na,0,0.2\n");
  EXPECT_THAT(format_json(run_and_parse_json("report .")["cautions"]),
              AllOf(HasSubstr("digits is excluded"), HasSubstr("Unrecognized tables: other.csv")));
  run_and_parse_json("report . --positive 1");
  EXPECT_EQ(read_json(temp_directory / "report/report.json")["numbers"]["performance/digits/all/sensitivity"], 1);
}

TEST_F(Report, CheckExitsWithCode3ForWrongOrMissingMetric) {
  temp_directory.write("expected.json", R"({"figures": {
    "annotations/images/value": {"value": 121, "tolerance": 1, "protocol": "near"},
    "annotations/most_boxes/value": {"value": 99, "protocol": "off"},
    "models/absent/epochs": {"value": 1, "tolerance": 100, "protocol": "missing"}}})");
  EXPECT_EQ(run_and_parse_json("report . --check expected.json --protocol near")["checked"].size(), 1);
  const ProcessResult result = run_cli("report . --check expected.json");
  EXPECT_EQ(result.exit_code, 3);
  EXPECT_THAT(result.stderr_text,
              AllOf(HasSubstr("expected 99 with tolerance 0"), HasSubstr("models/absent/epochs is missing")));
  EXPECT_THAT(expect_rejection("report . --check expected.json --protocol typo"), HasSubstr("near, off, missing"));
  temp_directory.write("study.json", R"({"steps": [{"name": "a", "run": ["report", ".", "--check=expected.json"]}]})");
  EXPECT_EQ(run_cli("run study.json --out results").exit_code, 3);
}

TEST_F(Report, WarnsAboutDuplicatesFromAudit) {
  Table manifest = read_output_table("split.csv");
  Strings paths = manifest.get_column("path");
  paths[get_first_row_index(manifest, "split", "test")] = paths[get_first_row_index(manifest, "split", "train")];
  manifest.set_column("path", paths);
  write_csv(temp_directory / "split.csv", manifest);
  const Json audit = run_and_parse_json("audit split.csv --out audit");
  EXPECT_EQ(audit["test_sharing_patient_with_train"], 0);
  EXPECT_EQ(count_values(read_output_table("audit/duplicates.csv").get_column("kind"))["identical"], 1);
  EXPECT_THAT(format_json(run_and_parse_json("report .")["cautions"]),
              HasSubstr("near-duplicate images across splits"));
}

}  // namespace
}  // namespace cxrsev
