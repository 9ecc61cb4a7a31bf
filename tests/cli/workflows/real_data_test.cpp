// Tests commands on the public data sets in CXRSEV_TEST_DATA. Every test is skipped if that variable is unset.
#include "cli/cli_fixture.hpp"
#include "cxrsev/formats/tables/manifest.hpp"

namespace cxrsev {
namespace {

class RealData : public CliTest {
 protected:
  void SetUp() override { SKIP_WITHOUT_REAL_DATA(); }
};

TEST_F(RealData, RsnaLabelsReproducePublishedCohort) {
  const Json cohort = run_and_parse_json(
      "annotate-extent --labels $DATA/rsna/stage_2_train_labels.csv --metadata $DATA/rsna/metadata.csv --out m.csv");
  EXPECT_EQ(cohort["images"], 26'684);
  EXPECT_EQ(cohort["positives"], 6012);
  EXPECT_EQ(cohort["boxes"], 9555);

  const Json tiers = run_and_parse_json("stratify m.csv --out t.csv");
  EXPECT_EQ(tiers["thresholds"], Json({60'455, 139'133}));
  const ValueCounts totals{{"normal", 8851}, {tier_labels[0], 1999}, {tier_labels[1], 2006}, {tier_labels[2], 2007}};
  EXPECT_EQ(tiers["counts"].get<ValueCounts>(), totals);
  EXPECT_EQ(read_json(temp_directory / "t.tiers.json"), tiers);

  const Json split = run_and_parse_json("split t.csv --out s.csv");
  EXPECT_EQ(split["patients_in_several_splits"], 0);
  for (const auto& [name, fraction] : {std::pair{"train", 0.7}, {"val", 0.15}, {"test", 0.15}}) {
    for (const auto& [label, total] : totals)
      EXPECT_NEAR(split["counts"][name][label].get<double>() / total, fraction, 0.01);
  }
  EXPECT_GT(run_and_parse_json("split t.csv --group-by none --out by-image.csv")["patients_in_several_splits"], 1000);

  const Json audit = run_and_parse_json("audit by-image.csv --resamples 200");
  EXPECT_NEAR(audit["test_sharing_patient_with_train"], 0.53, 0.02);
  std::vector<double> view_accuracies;
  for (const Json& shortcut : audit["shortcuts"]) {
    if (!format_json_unquoted(shortcut["task"]).starts_with("normal against severity")) continue;
    EXPECT_EQ(shortcut["gives_label_away"], shortcut["attribute"] == "view") << shortcut;
    if (shortcut["attribute"] == "view") view_accuracies.push_back(shortcut["metrics"]["balanced_accuracy"]["value"]);
  }
  EXPECT_THAT(view_accuracies, testing::Pointwise(testing::DoubleNear(0.025), {0.71, 0.80, 0.87}));
  EXPECT_EQ(
      run_and_parse_json(
          "report . --resamples 200 --check $SOURCE/configs/rsna/paper/expected.json --protocol labels")["checked"]
          .size(),
      18);
}

TEST_F(RealData, ResizedJpegSubsetReproducesPublishedTiers) {
  const std::string annotate_command =
      "annotate-extent --labels $DATA/rsna/stage_2_train_labels.csv --metadata $DATA/rsna/metadata.csv "
      "--images $DATA/rsna-cohort/stage_2_train_images --out m.csv";
  EXPECT_THAT(expect_rejection(annotate_command), HasSubstr("--source-size"));
  EXPECT_EQ(run_and_parse_json(annotate_command + " --source-size 1024")["missing"], 26'684 - 14'863);
  EXPECT_EQ(run_and_parse_json("stratify m.csv --out t.csv")["thresholds"], Json({60'455, 139'133}));
  EXPECT_EQ(get_image_paths(read_manifest(temp_directory / "t.csv")).size(), 14'863);
}

TEST_F(RealData, StudyRejectsKaggleDataWithoutPatientIds) {
  const ProcessResult result =
      run_cli("run $SOURCE/configs/rsna/small/study.json --data $DATA/rsna-sample --out results");
  EXPECT_EQ(result.exit_code, 2);
  EXPECT_THAT(result.stderr_text, AllOf(HasSubstr("names no patient"), HasSubstr("--set metadata=FILE")));
}

TEST_F(RealData, AuditFlagsOnlyResizedCopiesAsDuplicates) {
  run_and_parse_json(
      "annotate-extent --labels $DATA/rsna-sample/stage_2_train_labels.csv --images "
      "$DATA/rsna-sample/stage_2_train_images --out m.csv");
  const Table manifest = read_output_table("m.csv");
  ASSERT_GT(manifest.size(), 0);
  run_and_parse_json("export m.csv --size 200 --out small");
  Table combined_manifest({"id", "path", "split"});
  for (size_t row = 0; row < manifest.size(); ++row)
    combined_manifest.add_row(
        {manifest.get_column("id")[row], manifest.get_column("path")[row], row % 2 == 0 ? "train" : "val"});
  const Table copies = read_manifest(temp_directory / "small/manifest.csv");
  for (size_t row = 0; row < copies.size(); ++row)
    combined_manifest.add_row({"copy " + copies.get_column("id")[row], copies.get_column("path")[row], "test"});
  write_csv(temp_directory / "combined.csv", combined_manifest);
  const Json duplicates = run_and_parse_json("audit combined.csv")["duplicates"];
  EXPECT_EQ(duplicates.size(), manifest.size());
  for (const Json& pair : duplicates) EXPECT_EQ(pair["id"], "copy " + format_json_unquoted(pair["other_id"]));
}

TEST_F(RealData, DicomDecodingMatchesPydicom) {
  const Table expected = read_csv(get_test_data_directory() / "dicom/expected.csv", {"file"});
  ASSERT_GT(expected.size(), 0);
  std::string files;
  for (const std::string& name : expected.get_column("file")) files += " $DATA/dicom/" + name;
  // An invalid DCMDICTPATH must have no effect. The exit code is 2 because some of the files are unreadable.
  const ProcessResult result = run_cli("inspect --json" + files, "export DCMDICTPATH=/stale/dicom.dic");
  EXPECT_EQ(result.exit_code, 2);
  const Json actual = Json::parse(result.stdout_text)["files"];
  ASSERT_EQ(actual.size(), expected.size());

  for (size_t row = 0; row < expected.size(); ++row) {
    const auto get_expected_cell = [&](const char* column) { return expected.get_column(column)[row]; };
    SCOPED_TRACE(get_expected_cell("file"));
    ASSERT_EQ(actual[row].contains("error"), get_expected_cell("min") == "error");
    if (get_expected_cell("min") == "error") continue;
    for (const char* key : {"transfer_syntax", "photometric", "rows", "columns", "frames", "bits_stored"}) {
      EXPECT_EQ(format_json_unquoted(actual[row][key]), get_expected_cell(key));
    }
    EXPECT_EQ(actual[row]["signed"], get_expected_cell("signed") == "1");
    const bool is_lossy_jpeg =
        get_expected_cell("transfer_syntax").ends_with(".50") || get_expected_cell("transfer_syntax").ends_with(".51");
    for (const char* key : {"min", "max", "mean"}) {
      EXPECT_NEAR(actual[row][key].get<double>(), std::stod(get_expected_cell(key)), is_lossy_jpeg ? 1 : 1e-3) << key;
    }
  }
}

TEST_F(RealData, KermanyIndexHasPatientIds) {
  const Json index = run_and_parse_json("index $DATA/kermany --out k.csv");
  EXPECT_EQ(index["layout"], "kermany");
  EXPECT_EQ(index["counts"], Json({{"normal", 1583}, {"pneumonia", 4273}}));
  EXPECT_EQ(run_and_parse_json("audit k.csv --no-images --resamples 100")["test_sharing_patient_with_train"], 0);
  EXPECT_EQ(run_and_parse_json("split k.csv --keep-test --out s.csv")["patients_in_several_splits"], 0);
  EXPECT_EQ(count_values(read_output_table("s.csv").get_column("split")).at("test"), 624);
}

TEST_F(RealData, KermanySubtypeFoldsAreGroupedByPatient) {
  EXPECT_EQ(run_and_parse_json("index $DATA/kermany --subtypes --out subtypes.csv")["counts"],
            Json({{"bacterial", 2780}, {"normal", 1583}, {"viral", 1493}}));

  run_and_parse_json("split subtypes.csv --replace --folds 5 --out folds.csv");
  const Table folds = read_output_table("folds.csv");
  ASSERT_GT(folds.size(), 0);
  std::map<std::string, std::string> fold_by_patient;
  for (size_t row = 0; row < folds.size(); ++row) {
    const std::string& fold = folds.get_column("fold")[row];
    ASSERT_EQ(fold_by_patient.try_emplace(folds.get_column("patient")[row], fold).first->second, fold);
  }
}

}  // namespace
}  // namespace cxrsev
