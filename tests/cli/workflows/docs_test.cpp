// Tests the examples in README.md and docs/. A code block tagged only `sh` is executed, one tagged `sh unrun` is not,
// and one tagged `json NAME` is written to the file NAME.
#include <regex>

#include "cli/cli_fixture.hpp"
#include "cxrsev/cohort/phantoms.hpp"

namespace cxrsev {
namespace {

struct CodeBlock {
  Strings tags;  // the words after the opening fence
  std::string text;
};

std::vector<CodeBlock> read_code_blocks(const fs::path& page) {
  std::vector<CodeBlock> blocks;
  bool is_inside_block = false;
  for (const std::string& line : split_text(read_file_contents(page), '\n')) {
    if (line.starts_with("```")) {
      is_inside_block = !is_inside_block;
      if (is_inside_block) blocks.push_back({split_text(line.substr(3), ' ')});
    } else if (is_inside_block) {
      blocks.back().text += line.ends_with('\\') ? line.substr(0, line.size() - 1) : line + '\n';
    }
  }
  return blocks;
}

class Docs : public CliTest {
 protected:
  // Creates the files that the examples require, with phantoms as the RSNA data set and tiny models in the configs.
  void prepare_example_inputs() {
    for (const char* directory : {"rsna", "demo/synthetic-data"})
      write_phantoms(temp_directory / directory, {.image_count = 160, .image_size = 32});
    for (const char* directory : {"rsna/stage_2_test_images", "new-images"})
      fs::copy(temp_directory / "rsna/stage_2_train_images", temp_directory / directory);
    const Table metadata = read_output_table("rsna/metadata.csv");
    Json mappings;
    for (size_t row = 0; row < metadata.size(); ++row) {
      mappings.push_back(
          {{"subset_img_id", metadata.get_column("id")[row]}, {"img_id", fmt::format("{:08}_000.png", row / 2)}});
    }
    write_json(temp_directory / "pneumonia-challenge-dataset-mappings_2018.json", mappings);

    fs::copy(get_source_path("configs"), temp_directory / "configs", fs::copy_options::recursive);
    Json sweep = read_json(temp_directory / "configs/rsna/small/sweep.json");
    sweep["model"] = {{"name", "vit_micro_8"}, {"weights", "none"}};
    sweep["data"]["image_size"] = 32;
    write_json(temp_directory / "configs/rsna/small/sweep.json", sweep);
    Json quick_config = read_json(temp_directory / "configs/rsna/quick/base.json");
    quick_config["model"] = sweep["model"];
    quick_config["data"]["image_size"] = 32;
    write_json(temp_directory / "configs/rsna/quick/base.json", quick_config);
    // This mock only records its arguments, so that run_example() can pass them to the fork server.
    write_executable("scripts/cxrsev", R"(#!/usr/bin/env bash
      case "$1 $2" in
      demo*) set -- "$@" --help ;; # Pipeline.DemoRunsEndToEnd runs it
      train* | nas*) set -- "$@" --set model.name=vit_micro_8 --set model.weights=none --set data.image_size=32 --set train.epochs=1 ;;
      *extent/study.json) set -- "$@" --set model=vit_micro_8 --set weights=none --set size=16 --set variants= ;;
      esac
      { printf '%q ' "$@"; echo; } >>.commands.txt)");
    // The real scripts/test would run this test recursively, and scripts/install would rebuild the project.
    for (const char* script : {"scripts/test", "scripts/install"}) write_executable(script, "#!/bin/sh\n");
  }

  // Runs `script` with Bash, and then the cxrsev commands that it recorded. Returns the number of those commands.
  // Globs are therefore expanded before the first command of the script has run.
  size_t run_example(const std::string& script) {
    temp_directory.write(".example.sh", script);
    temp_directory.write(".commands.txt", "");
    const ProcessResult result = run_process("-e .example.sh", "PROGRAM=bash PATH=$PWD/scripts:$PATH");
    if (result.exit_code != 0)
      throw Failure("this example exited with code {}:\n{}{}", result.exit_code, script, result.stderr_text);
    Strings commands = split_text(temp_directory.read(".commands.txt"), '\n');
    std::erase(commands, "");
    for (const std::string& arguments : commands) run_checked(arguments);
    return commands.size();
  }
};

TEST_F(Docs, ExamplesRunInReadingOrder) {
  prepare_example_inputs();
  for (const std::string page : {"README", "docs/rsna", "docs/training", "docs/evaluation", "docs/using-models",
                                 "docs/extent", "docs/report", "docs/tutorial"}) {
    size_t command_count = 0;
    for (const auto& [tags, text] : read_code_blocks(get_source_path(page + ".md"))) {
      if (tags.size() == 2 && tags[0] == "json") temp_directory.write(tags[1], text);
      if (tags == Strings{"sh"}) command_count += run_example(text);
    }
    EXPECT_GT(command_count, 0) << page << " has no runnable example";
  }
}

TEST_F(Docs, EveryDocumentedCommandHasValidFlags) {
  Paths pages = list_files(get_source_path("docs"));
  pages.push_back(get_source_path("README.md"));
  const std::regex command_pattern(R"((?:^ *(?:scripts/)?|none )cxrsev (?!run|demo|--)(.*))");
  std::string script;
  for (const fs::path& page : pages) {
    for (const auto& [tags, text] : read_code_blocks(page)) {
      for (const std::string& line : split_text(text, '\n')) {
        if (std::smatch match; std::regex_search(line, match, command_pattern))
          script += "printf '%s\\t' " + match.str(1) + "\necho\n";
      }
    }
  }
  // Loop variables are undefined outside their loops, so they are replaced by a constant.
  temp_directory.write("words.sh", std::regex_replace(script, std::regex(R"(\$\w+)"), "1"));
  const ProcessResult expansion_result = run_process("words.sh", "PROGRAM=bash");
  ASSERT_EQ(expansion_result.exit_code, 0) << expansion_result.stderr_text;
  Json steps;
  for (const std::string& line : split_text(expansion_result.stdout_text, '\n')) {
    if (line.empty()) continue;
    const Strings words = split_text(line.substr(0, line.size() - 1), '\t');
    steps.push_back({{"name", fmt::format("{}-{}", words[0], steps.size())}, {"run", words}});
  }
  write_json(temp_directory / "study.json", {{"steps", steps}});
  EXPECT_GT(run_and_parse_json("run study.json --dry-run --out results")["steps"].size(), 80);
}

TEST_F(Docs, ReferencePagesMatchGeneratedText) {
  for (const std::string page : {"commands", "config"}) {
    EXPECT_EQ(run_cli("--reference " + page).stdout_text, read_file_contents(get_source_path("docs/" + page + ".md")))
        << "regenerate it with: scripts/cxrsev --reference " << page << " >docs/" << page << ".md";
  }
}

}  // namespace
}  // namespace cxrsev
