// Tests the help text, and the rejection of invalid arguments and inputs.
#include <regex>

#include "cli/cli_fixture.hpp"

namespace cxrsev {
namespace {

using Usage = CliTest;

TEST_F(Usage, HelpListsRsnaPipelineGroupFirst) {
  const std::string help = run_checked("--help").stdout_text;
  // A heading is not indented, and a command name is indented by two spaces.
  const std::regex heading_pattern("([A-Z][A-Z ]*):");
  const std::regex command_pattern("  ([a-z][a-z-]*) .*");
  Strings headings;
  std::map<std::string, Strings> commands_by_heading;
  std::string heading;
  for (const std::string& line : split_text(help, '\n')) {
    std::smatch match;
    if (std::regex_match(line, match, heading_pattern)) {
      heading = match.str(1);
    } else if (line == "Example:") {
      break;
    } else if (!heading.empty() && std::regex_match(line, match, command_pattern)) {
      if (!contains(headings, heading)) headings.push_back(heading);
      commands_by_heading[heading].push_back(match.str(1));
    }
  }
  EXPECT_THAT(headings, ElementsAre("RSNA PIPELINE", "DATA", "MODELS", "EVALUATION AND REPORTING", "STUDIES")) << help;
  EXPECT_THAT(commands_by_heading["RSNA PIPELINE"],
              ElementsAre("annotate-extent", "stratify", "split", "nas", "train", "evaluate", "cross-infer", "route"));
}

TEST_F(Usage, EveryCommandHelpHasExample) {
  for (const std::string command :
       {"annotate-extent", "stratify", "index",       "inspect",  "split",   "export",  "train",   "nas",
        "evaluate",        "cache",    "cross-infer", "route",    "predict", "run",     "demo",    "audit",
        "compare",         "report",   "sample",      "ensemble", "explain", "profile", "augment", "embed",
        "conformal",       "pool",     "download"}) {
    const ProcessResult result = run_cli(command + " --help");
    EXPECT_EQ(result.exit_code, 0);
    EXPECT_THAT(result.stdout_text, HasSubstr("Example:\n  cxrsev " + command));
  }
}

TEST_F(Usage, RejectsInvalidInput) {
  prepare_cohort();
  temp_directory.write("bad.csv", "patientId,x,y,width,height,Target\na,,,,,1\n");
  temp_directory.write("p.csv", "id,p1,p2,p3\na,0.1,1.5,0\n");
  temp_directory.write("study.json",
                       R"({"steps": [{"name": "a", "run": ["stratify", "manifest.csv", "--out=${out}/t.csv"]},
                                            {"name": "b", "run": ["split", "t.csv", "--unknown", "--out=s.csv"]}]})");
  expect_rejections(
      {{"", "subcommand is required"},
       {"trian", "did you mean 'train'"},
       {"split tiers.csv --ratio 1,2,3 --out o.csv", "unknown flag '--ratio'; did you mean '--ratios'"},
       {"split tiers.csv --ratios 70,20,20 --out o.csv", "sum to 100"},
       {"split tiers.csv --out tiers.csv", "also an input"},
       {"split tiers.csv --out data", "must name a file"},
       {"split tiers.csv --threads 0 --out o.csv", "--threads"},
       {"split split.csv --out o.csv", "already split"},
       {"stratify manifest.csv --thresholds 5 --out o.csv", "--thresholds expects 2 comma-separated numbers"},
       {"stratify missing.csv --out new/o.csv", "missing.csv: No such file"},
       {"annotate-extent --labels bad.csv --out o.csv", "bad.csv, line 2"},
       {"annotate-extent --labels data/stage_2_train_labels.csv --images no-such-directory --out o.csv",
        "no-such-directory"},
       {"train config.json --set train.epoch=1 --out new/run", "did you mean 'train.epochs'"},
       {"train config.json --set model.name=vit --out new/run", "vit_b_16"},
       {"train config.json --set model.weights=missing.safetensors --out new/run", "missing.safetensors"},
       {"train config.json --set model.weights=default --out new/run", "no pretrained weights"},
       {"train config.json --set data.manifest=tiers.csv --out new/run", "cxrsev split"},
       {"train config.json --set data.manifest=manifest.csv --out new/run", "the label 'severity_3_severe'"},
       {"train config.json --device cuda:42 --out new/run", "cuda:42"},
       {"train config.json --out .", "would overwrite its config.json"},
       {"nas config.json --out new/sweep", "sweep.grid"},
       {R"(nas config.json --set 'sweep.grid={"model.weights": ["a", "b"]}' --out new/sweep)", "No such file"},
       {"evaluate data", "not a run directory"},
       {"route p.csv --out o.csv", "line 2: p2 of 'a' is 1.5"},
       {"route p.csv --tau 0.5,0.5,85 --out o.csv", "--tau"},
       {"route --out o.csv", "either a table"},
       {"run study.json --out new", "step 'b': unknown flag '--unknown'"}});
}

TEST_F(Usage, RejectsOversizedInputsWithinMemoryLimit) {
  prepare_cohort();
  for (const char* name : {"huge.csv", "huge.json", "huge.dcm"})
    fs::resize_file(temp_directory.write(name, ""), 9000 * megabyte);
  fs::resize_file(temp_directory.write("huge.safetensors", std::string("\0\0\0\0\1\0\0\0", 8)), 9000 * megabyte);
  for (const char* arguments : {"split huge.csv --out o.csv", "train huge.json --out run", "inspect huge.dcm",
                                "train config.json --set model.weights=huge.safetensors --out run --device cpu"}) {
    const ProcessResult result = run_cli(std::string(arguments) + " --threads 1", "ulimit -d 2000000");
    EXPECT_EQ(result.exit_code, 2) << arguments;
    EXPECT_THAT(result.stderr_text, HasSubstr(" MB")) << arguments;
  }
}

TEST_F(Usage, EveryShippedStudyParses) {
  for (const auto& [study, step_count] : {std::pair{"rsna/paper/study", 26},
                                          {"rsna/paper/extended", 12},
                                          {"rsna/small/study", 23},
                                          {"rsna/extent/study", 101},
                                          {"kermany/paper", 62},
                                          {"kermany/small", 62},
                                          {"kermany/subtypes", 14},
                                          {"tmf-rse/ralo", 16},
                                          {"tmf-rse/per-covid", 16}}) {
    const Json plan =
        run_and_parse_json(fmt::format("run $SOURCE/configs/{}.json --data . --out results --dry-run", study));
    EXPECT_EQ(plan["steps"].size(), step_count) << study;
  }
  EXPECT_EQ(run_and_parse_json("nas $SOURCE/configs/rsna/paper/sweep-tier1.json --dry-run")["trials"].size(), 24);
  EXPECT_TRUE(fs::is_empty(temp_directory.path()));
}

}  // namespace
}  // namespace cxrsev
