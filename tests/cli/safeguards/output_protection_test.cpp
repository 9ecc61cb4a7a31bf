// Tests that no command overwrites an input, a model file or a user file. Every command with an output must have an
// entry in command_cases.
#include <regex>
#include <set>

#include "cli/cli_fixture.hpp"
#include "cxrsev/core/io/artifact_layouts.hpp"
#include "cxrsev/formats/tables/manifest.hpp"
#include "support/tiny_vlm.hpp"

namespace cxrsev {
namespace {

enum class OutputType { file, directory, resumable_directory };

struct CommandCase {
  std::string name;
  std::string arguments;  // ends with the flag that takes the output path
  OutputType type = OutputType::file;
  std::string input_file;  // a file that the command reads, or empty
  Strings file_names;      // the files in a directory output, or the sidecar suffixes of a file output
};

const Strings commands_without_output{"compare", "download", "cache"};
const std::string phantom_file = "data/stage_2_train_images/phantom-00000.dcm";

const std::vector<CommandCase> command_cases{
    {"annotate", "annotate-extent --labels data/stage_2_train_labels.csv --out", OutputType::file,
     "data/stage_2_detailed_class_info.csv"},
    {"stratify", "stratify manifest.csv --out", OutputType::file, phantom_file, {".tiers.json"}},
    {"index", "index classes --out", OutputType::file, "classes/normal/phantom-00000.dcm", {".left-out.csv"}},
    {"sample", "sample split.csv --out", OutputType::file, phantom_file},
    {"split", "split tiers.csv --out", OutputType::file, "tiers.csv"},
    {"embed", "embed few.csv --model vlm.gguf --projector projector.gguf --out", OutputType::file, "mask.png"},
    {"route", "route branches.csv --out", OutputType::file, "branches.csv"},
    {"route_fit", "route branches.csv --fit macro-f1 --out", OutputType::file},
    {"conformal", "conformal run/predictions.csv --out", OutputType::file},
    {"pool", "pool run/predictions.csv --out", OutputType::file},
    {"predict", "predict run few.csv --out", OutputType::file, phantom_file},
    {"profile", "profile vit_micro_8 --image-size 16 --out", OutputType::file},
    {"inspect", "inspect few.csv --png", OutputType::directory, "", {"phantom-00000.png"}},
    {"export", "export few.csv --out", OutputType::directory, "", {"manifest.csv", "normal/phantom-00000.png"}},
    {"augment", "augment few.csv --flip --out", OutputType::directory, "", {"manifest.csv"}},
    {"audit", "audit few.csv --out", OutputType::directory, "", {"audit.json", "duplicates.csv", "formats.csv"}},
    {"evaluate",
     "evaluate run --out",
     OutputType::directory,
     "",
     {"metrics.json", "metrics.csv", "confusion.csv", "predictions.csv"}},
    {"cross_infer",
     "cross-infer tier1 tier2 run --out",
     OutputType::directory,
     "",
     {"probabilities.csv", "responses.csv"}},
    {"explain",
     "explain run few.csv --split all --out",
     OutputType::directory,
     "",
     {"heat-maps.csv", "heat-maps.json", "overlays/phantom-00000.png"}},
    {"report", "report run --out", OutputType::directory, "", {"index.html", "report.json", "tables/settings.csv"}},
    {"train", "train config.json --set train.seed=7 --out", OutputType::resumable_directory, "", run_layout.file_names},
    {"nas",
     R"(nas config.json --set 'sweep.grid={"train.seed": [8]}' --out)",
     OutputType::resumable_directory,
     "",
     {"trials.csv", "resolved-sweep.json", "best/model.json", "trial-01/history.csv"}},
    {"ensemble", "ensemble sweep/trial-01 run --out", OutputType::resumable_directory, "", ensemble_layout.file_names},
    {"run", "run study.json --out", OutputType::resumable_directory, "", {"manifest.csv", "results/sample.json"}}};

class OutputProtection : public CliTest, public testing::WithParamInterface<OutputType> {
 protected:
  void SetUp() override {
    prepare_cohort();
    run_and_parse_json(R"(nas config.json --set train.epochs=1 --set 'sweep.grid={"train.seed": [1, 2]}' --out sweep)");
    run_and_parse_json("ensemble sweep/trial-01 sweep/trial-02 --voting mean --out ensemble");
    fs::copy(temp_directory / "sweep/trial-02", temp_directory / "run");
    Json config = read_json(temp_directory / "run/config.json");
    config["data"]["manifest"] = "../split.csv";
    write_json(temp_directory / "run/config.json", config);
    for (size_t tier = 1; tier <= 2 && GetParam() == OutputType::directory; ++tier) {
      run_and_parse_json(
          fmt::format(R"(train config.json --set 'data.classes={{"normal": ["normal"], "x": ["{}"]}}' --out tier{})",
                      tier_labels[tier - 1], tier));
    }

    write_tiny_language_model(temp_directory / "vlm.gguf", 1);
    write_tiny_projector(temp_directory / "projector.gguf");
    fs::copy(get_source_path("tests/stored/v2/lungs.png"), temp_directory / "mask.png");
    temp_directory.write(
        "few.csv", fmt::format("id,path,label,split,mask\nphantom-00000,{},normal,train,mask.png\n", phantom_file));
    for (const char* name : {"normal/phantom-00000.dcm", "pneumonia/phantom-00001.dcm"}) {
      temp_directory.write(fs::path("classes") / name,
                           temp_directory.read(fs::path("data/stage_2_train_images") / fs::path(name).filename()));
    }
    temp_directory.write("branches.csv",
                         fmt::format("id,label,p1,p2,p3\na,{},.1,.1,.1\nb,{},.9,.1,.1\nc,{},.9,.9,.1\nd,{},.9,.9,.9\n",
                                     graded_labels[0], graded_labels[1], graded_labels[2], graded_labels[3]));
    temp_directory.write(
        "study.json",
        R"({"steps": [{"name": "sample", "run": ["sample", "split.csv", "--out=${out}/manifest.csv"]}]})");
  }

  std::string format_command(const std::string& output) const { return command_.arguments + " " + output; }

  std::map<fs::path, std::string> read_model_files() const {
    std::map<fs::path, std::string> files;
    for (const char* directory : {"run", "ensemble", "sweep"}) {
      for (const fs::path& file : list_files(temp_directory / directory)) files[file] = read_file_contents(file);
    }
    return files;
  }

  void expect_file_output_protections() {
    for (const std::string file : {"run/../run/model.safetensors", "ensemble/ensemble.json", "sweep/trials.csv"})
      EXPECT_THAT(expect_rejection(format_command(file + " --force")), HasSubstr("belongs to the")) << file;
    if (!command_.input_file.empty()) {
      EXPECT_THAT(expect_rejection(format_command(command_.input_file + " --force")), HasSubstr("also an input"));
    }
    temp_directory.write("labels.csv", "id,label\na,normal\n");
    for (const std::string file : {"labels.csv", "config.json", "mask.png"}) expect_rejection(format_command(file));
    for (const std::string& suffix : command_.file_names) {
      temp_directory.write("sidecar" + suffix, "the user's text");
      EXPECT_THAT(expect_rejection(format_command("sidecar.csv")), HasSubstr("sidecar" + suffix));
      fs::remove(temp_directory / ("sidecar" + suffix));
    }

    temp_directory.write("notes.txt", "the user's text");
    EXPECT_THAT(expect_rejection(format_command("notes.txt")), HasSubstr("--force"));
    run_and_parse_json(format_command("notes.txt --force"));
    EXPECT_NE(temp_directory.read("notes.txt"), "the user's text");
    run_and_parse_json(format_command("notes.txt"));
  }

  void expect_directory_output_protections() {
    EXPECT_THAT(expect_rejection(format_command("run/model.safetensors --force")), HasSubstr("must name a directory"));
    for (const std::string& name : command_.file_names) {
      fs::remove_all(temp_directory / "user");
      temp_directory.write("user/" + name, "the user's text");
      EXPECT_EQ(run_cli(format_command("user")).exit_code, 2) << name;
      EXPECT_EQ(temp_directory.read("user/" + name), "the user's text") << name;
    }
    if (command_.type == OutputType::directory) {
      run_and_parse_json(format_command("user --force"));
      EXPECT_NE(temp_directory.read("user/" + command_.file_names.back()), "the user's text");
    }
    fs::remove_all(temp_directory / "generated");
    run_and_parse_json(format_command("generated"));
    for (const std::string& name : command_.file_names) {
      EXPECT_TRUE(command_.type == OutputType::resumable_directory || fs::exists(temp_directory / "generated" / name))
          << name;
    }
    run_and_parse_json(format_command("generated"));
    // A command may add files to a model directory, but must not modify the existing ones.
    for (const std::string directory : {"run", "ensemble", "sweep"}) {
      fs::remove_all(temp_directory / "copy");
      fs::copy(temp_directory / directory, temp_directory / "copy", fs::copy_options::recursive);
      EXPECT_THAT(run_cli(format_command("copy --force")).exit_code, testing::AnyOf(0, 2)) << directory;
      for (const fs::path& file : list_files(temp_directory / directory))
        EXPECT_TRUE(read_file_contents(temp_directory / "copy" / file.lexically_relative(temp_directory / directory)) ==
                    read_file_contents(file))
            << file;
    }
  }

  void expect_protections(const CommandCase& command) {
    SCOPED_TRACE(command.name);
    command_ = command;
    if (command.type == OutputType::file) {
      expect_file_output_protections();
    } else {
      expect_directory_output_protections();
    }
  }

 private:
  CommandCase command_;
};

TEST_P(OutputProtection, OverwritesOnlyPreviousOutputs) {
  const auto model_files = read_model_files();
  ASSERT_FALSE(model_files.empty());
  ASSERT_THAT(command_cases, testing::Contains(testing::Field(&CommandCase::type, GetParam())));
  for (const CommandCase& command : command_cases) {
    if (command.type == GetParam()) expect_protections(command);
  }
  for (const auto& [file, bytes] : model_files) EXPECT_TRUE(read_file_contents(file) == bytes) << file;
}

std::string get_output_type_name(const testing::TestParamInfo<OutputType>& info) {
  constexpr std::array names{"File", "Directory", "ResumableDirectory"};
  return names.at(static_cast<size_t>(info.param));
}

INSTANTIATE_TEST_SUITE_P(EveryCommand, OutputProtection,
                         testing::Values(OutputType::file, OutputType::directory, OutputType::resumable_directory),
                         get_output_type_name);

using OutputCoverage = CliTest;

TEST_F(OutputCoverage, EveryCommandHasCase) {
  // demo is too slow for command_cases, so DemoDoesNotOverwriteUserManifest covers it.
  std::set<std::string> covered_names{"demo"};
  covered_names.insert(commands_without_output.begin(), commands_without_output.end());
  for (const CommandCase& command : command_cases) covered_names.insert(split_text(command.arguments, ' ').front());
  const std::string reference = run_cli("--reference commands").stdout_text;
  const std::regex heading_pattern(R"(\n## ([a-z][a-z-]*)\n)");
  const std::set<std::string> names(std::sregex_token_iterator(reference.begin(), reference.end(), heading_pattern, 1),
                                    {});
  EXPECT_EQ(names, covered_names);
  for (const std::string& name : commands_without_output)
    EXPECT_THAT(run_checked(name + " --help").stdout_text, Not(HasSubstr("--out")));
}

TEST_F(OutputCoverage, DemoDoesNotOverwriteUserManifest) {
  temp_directory.write("results/manifest.csv", "id,path\na,a.png\n");
  EXPECT_THAT(expect_rejection("demo --out results"), HasSubstr("manifest.csv"));
}

}  // namespace
}  // namespace cxrsev
