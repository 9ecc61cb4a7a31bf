// Tests that a result is never combined with a model or manifest other than the one that produced it.
#include "cxrsev/formats/tables/provenance.hpp"

#include "cli/cli_fixture.hpp"
#include "cxrsev/formats/tables/manifest.hpp"

namespace cxrsev {
namespace {

class Provenance : public CliTest {
 protected:
  void SetUp() override { prepare_cohort(); }

  void train_branches(const std::string& prefix, int seed) {
    for (const int tier : {1, 2, 3}) {
      run_and_parse_json(
          fmt::format(R"(train config.json --set 'data.classes={{"normal": ["normal"], "sick": ["{}"]}}' )"
                      "--set train.epochs=1 --set train.seed={} --out {}{}",
                      tier_labels[tier - 1], seed, prefix, tier));
    }
  }

  // Removes the provenance columns, which a table from another framework does not have.
  void remove_provenance(const std::string& file) const {
    Table rows = read_output_table(file);
    for (const char* name : {model_id_column, manifest_hash_column, training_overlap_column}) rows.remove_column(name);
    write_csv(temp_directory / file, rows);
  }

  // Relabels at most two severe rows of `split` as normal, and returns the number of changed rows.
  size_t relabel_severe_images_as_normal(const std::string& split) const {
    Table manifest = read_output_table("split.csv");
    Strings labels = manifest.get_column("label");
    size_t changed_count = 0;
    for (size_t row = 0; row < manifest.size() && changed_count < 2; ++row) {
      if (labels[row] != tier_labels[2] || manifest.get_column("split")[row] != split) continue;
      labels[row] = normal_label;
      ++changed_count;
    }
    manifest.set_column("label", labels);
    write_csv(temp_directory / "split.csv", manifest);
    return changed_count;
  }

  std::string get_report_warnings(const std::string& directory = ".") {
    return run_and_parse_json("report " + directory)["cautions"].dump();
  }
};

TEST_F(Provenance, ReportRejectsResultsOfReplacedRun) {
  for (const std::string command :
       {"evaluate results/b --split test --out results/test", "profile results/b --out results/cost.csv",
        "explain results/b split.csv --overlays 0 --out results/saliency"}) {
    fs::remove_all(temp_directory / "results");
    run_and_parse_json("train config.json --out results/b");
    run_and_parse_json(command);
    run_and_parse_json("report results");
    fs::remove_all(temp_directory / "results/b");
    run_and_parse_json("train config.json --set train.seed=2 --out results/b");
    EXPECT_THAT(expect_rejection("report results"), HasSubstr("different models")) << command;
    run_and_parse_json(command);
    run_and_parse_json("report results");
  }
}

TEST_F(Provenance, ReportWarnsAboutOrphanedTables) {
  train_branches("tier", 1);
  run_and_parse_json("cross-infer tier1 tier2 tier3 --split test --out cross");
  run_and_parse_json("route cross/probabilities.csv --out routed.csv");
  EXPECT_THAT(get_report_warnings(), AllOf(Not(HasSubstr("Produced by")), Not(HasSubstr("Produced from"))));
  for (const char* run : {"tier1", "tier2", "tier3"}) fs::remove_all(temp_directory / run);
  run_and_parse_json("split tiers.csv --seed 2 --out split.csv");
  train_branches("tier", 1);
  EXPECT_THAT(get_report_warnings(),
              AllOf(HasSubstr("may have been replaced: routed, cross"), HasSubstr("has since changed: routed, cross")));
}

TEST_F(Provenance, ModelIdSurvivesCopyWithoutWeights) {
  run_and_parse_json("train config.json --out run");
  const Json id = run_and_parse_json("evaluate run --split test --out test")["model_id"];
  EXPECT_THAT(format_json_unquoted(id), testing::MatchesRegex("m-[0-9a-f]{16}"));
  fs::copy(temp_directory / "run", temp_directory / "copy");
  fs::remove(temp_directory / "copy/model.safetensors");
  EXPECT_EQ(run_and_parse_json("evaluate copy")["model_id"], id);
  EXPECT_EQ(run_and_parse_json("evaluate test/predictions.csv")["model_id"], id);
}

TEST_F(Provenance, EvaluateRejectsPredictionsOfDifferentModel) {
  run_and_parse_json("train config.json --out a");
  run_and_parse_json("train config.json --set train.seed=2 --out b");
  temp_directory.write("b/predictions.csv", temp_directory.read("a/predictions.csv"));
  EXPECT_THAT(expect_rejection("evaluate b"), HasSubstr("different models"));
}

TEST_F(Provenance, ReportIgnoresStaleAudit) {
  run_and_parse_json("audit split.csv --out audit");
  EXPECT_THAT(get_report_warnings(), Not(HasSubstr("unchecked")));
  run_and_parse_json("split tiers.csv --seed 2 --out split.csv");
  EXPECT_THAT(get_report_warnings(),
              AllOf(HasSubstr("audit is ignored"), HasSubstr("Duplicate images and file formats are unchecked")));

  Json audit = read_json(temp_directory / "audit/audit.json");
  audit.erase(manifest_hash_column);
  write_json(temp_directory / "audit/audit.json", audit);
  EXPECT_THAT(get_report_warnings(), HasSubstr("records no manifest hash"));
}

TEST_F(Provenance, ReportExcludesStaleEvaluation) {
  run_and_parse_json("train config.json --out run");
  run_and_parse_json("evaluate run --split test --out test");
  EXPECT_THAT(get_report_warnings(), AllOf(Not(HasSubstr("has changed")), Not(HasSubstr("has since changed"))));
  ASSERT_GT(relabel_severe_images_as_normal("test"), 0);
  EXPECT_THAT(get_report_warnings(), HasSubstr("test is excluded, because split.csv has changed"));
  EXPECT_FALSE(fs::exists(temp_directory / "report/tables/confusion-test.csv"));
}

TEST_F(Provenance, ReportsLabelsChangedSinceTraining) {
  run_and_parse_json("train config.json --out run");
  EXPECT_TRUE(run_and_parse_json("evaluate run")["manifest_changes"].is_null());
  const size_t changed_count = relabel_severe_images_as_normal("val");
  ASSERT_GT(changed_count, 0);
  const std::string expected_message = fmt::format("{} images have another label", changed_count);
  EXPECT_THAT(run_cli("evaluate run").stdout_text, HasSubstr(expected_message));
  EXPECT_THAT(format_json_unquoted(run_and_parse_json("evaluate run --split test")["manifest_changes"]),
              HasSubstr(expected_message));
  EXPECT_THAT(get_report_warnings(), HasSubstr(expected_message));
}

TEST_F(Provenance, RejectsPredictionsWithTrainingOverlap) {
  train_branches("tier", 1);
  run_and_parse_json(R"(train config.json --set 'data.classes={}' --set train.epochs=1 --out classes)");
  run_and_parse_json(
      R"(train config.json --set 'data.classes={}' --set train.epochs=1 --set data.targets=area --out areas)");
  run_and_parse_json("split tiers.csv --seed 2 --out other.csv");
  run_and_parse_json("predict classes other.csv --out results/classes.csv");
  run_and_parse_json("predict areas other.csv --out results/areas.csv");
  run_and_parse_json("route --models tier1 tier2 tier3 --images other.csv --out results/routed.csv");
  const ValueCounts split_counts = count_values(read_output_table("split.csv").get_column("split"));
  EXPECT_EQ(count_values(read_output_table("results/classes.csv").get_column(training_overlap_column))["train"],
            split_counts.at("train"));

  const std::string warnings = get_report_warnings("results");
  for (const std::string name : {"classes", "areas", "routed"}) {
    const std::string evaluate_command = fmt::format("evaluate results/{}.csv --split test", name);
    EXPECT_THAT(expect_rejection(evaluate_command), HasSubstr("were used in training"));
    EXPECT_THAT(warnings, testing::ContainsRegex(name + " is excluded, because [0-9]+ images"));
  }
  EXPECT_EQ(run_and_parse_json("evaluate results/classes.csv --split test --leave-out-seen")["metrics"],
            run_and_parse_json("evaluate classes --manifest other.csv --split test --leave-out-seen")["metrics"]);
  for (const char* command :
       {"explain classes other.csv --split test --out saliency", "conformal results/classes.csv --out sets.csv",
        "route results/routed.csv --fit macro-f1 --out rule.json"})
    EXPECT_THAT(expect_rejection(command), HasSubstr("were used in training"));
}

TEST_F(Provenance, RoutingRuleRequiresSameModels) {
  train_branches("a", 1);
  train_branches("b", 2);
  run_and_parse_json("cross-infer a1 a2 a3 --split val --out a");
  run_and_parse_json("cross-infer a1 a2 b3 --split test --out mixed");
  run_and_parse_json("route a/probabilities.csv --fit macro-f1 --out rule.json");
  EXPECT_THAT(run_checked("route --models a1 a2 a3 --images split.csv --rule rule.json --out routed.csv").stderr_text,
              Not(HasSubstr("cxrsev: ")));
  for (const std::string source : {"mixed/probabilities.csv", "--models b1 b2 b3 --images split.csv"})
    EXPECT_THAT(expect_rejection("route " + source + " --rule rule.json --out other.csv"),
                HasSubstr("different models"));

  remove_provenance("mixed/probabilities.csv");
  const ProcessResult result = run_cli("route mixed/probabilities.csv --rule rule.json --out other.csv");
  EXPECT_EQ(result.exit_code, 0);
  EXPECT_THAT(result.stderr_text, HasSubstr("records no model id"));
}

TEST_F(Provenance, ConformalCalibrationRequiresSameModel) {
  run_and_parse_json("train config.json --out a");
  run_and_parse_json("train config.json --set train.seed=2 --out b");
  run_and_parse_json("ensemble a b --voting mean --out mean-ensemble");
  run_and_parse_json("predict mean-ensemble split.csv --out p.csv");
  EXPECT_THAT(run_checked("conformal p.csv --calibrate mean-ensemble --out sets.csv").stderr_text,
              Not(HasSubstr("model")));
  fs::copy(temp_directory / "b/predictions.csv", temp_directory / "copied.csv");
  for (const std::string calibration : {"a", "copied.csv"})
    EXPECT_THAT(expect_rejection("conformal p.csv --out s.csv --calibrate " + calibration),
                HasSubstr("different models"));

  remove_provenance("copied.csv");
  const ProcessResult result = run_cli("conformal p.csv --calibrate copied.csv --out s.csv");
  EXPECT_EQ(result.exit_code, 0);
  EXPECT_THAT(result.stderr_text, HasSubstr("records no model id"));
}

}  // namespace
}  // namespace cxrsev
