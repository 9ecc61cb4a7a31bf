#include "cxrsev/experiments/study/study.hpp"

#include <nlohmann/json.hpp>

#include "support/files.hpp"

namespace cxrsev {
namespace {

std::vector<StudyStep> parse_study_plan(const char* text, const Strings& overrides = {}) {
  return plan_study(Json::parse(text), {{"out", "O"}}, overrides, "study.json");
}

TEST(StudyPlan, ExpandsVariablesAndLoops) {
  const char* study = R"({"variables": {"root": "${out}/r", "flag": ""}, "steps": [
      {"name": "s${a}${b}", "for": {"a": [1, 2], "b": ["x", "y"]}, "run": ["c", "${root}/${a}", "--flag=${flag}"]}]})";
  const auto steps = parse_study_plan(study);
  ASSERT_EQ(steps.size(), 4);
  EXPECT_EQ(steps[1].name, "s1y");
  EXPECT_THAT(steps[2].arguments, ElementsAre("c", "O/r/2"));
  EXPECT_THAT(parse_study_plan(study, {"flag=${kept}"})[0].arguments, ElementsAre("c", "O/r/1", "--flag=${kept}"));
  EXPECT_THAT(capture_error_message([&] { parse_study_plan(study, {"flog=1"}); }), HasSubstr("variables (root, flag)"));
}

TEST(StudyPlan, ReportsCauseOfInvalidStudy) {
  const std::map<const char*, std::string> expected_errors{
      {R"({"steps": [{"name": "a", "run": ["${data}"]}]})", "needs --data"},
      {R"({"steps": [{"name": "a", "run": ["c"], "for": {"i": [1, 2]}}]})", "two steps are named 'a'"},
      {R"({"steps": [{"name": "../a", "run": ["c"]}]})", "step name"},
      {R"({"steps": [{"name": "a", "runs": ["c"]}]})", "did you mean 'run'"},
      {R"({"steps": 3})", "list of steps"}};
  for (const auto& [text, message] : expected_errors)
    EXPECT_THAT(capture_error_message([&] { parse_study_plan(text); }), HasSubstr(message));
}

TEST(Study, RunsOnlyStepsWhoseFilesOrArgumentsChanged) {
  const TemporaryDirectory temp_directory;
  // Each step copies the first line of one file to another.
  Strings executed_steps;
  const CommandParser parse_command = [&](const Strings& arguments) {
    return ParsedCommand{.run = [&executed_steps, arguments](const ReplaceOptions& /*options*/) {
      executed_steps.push_back(arguments[0]);
      write_file(arguments[2], split_text(read_file_contents(arguments[1]), '\n')[0]);
      return StepResult{.json = "{}", .text = ""};
    }};
  };
  StudyOptions options{.study_file = temp_directory.write("study.json", R"({"variables": {"v": 1}, "steps": [
      {"name": "a", "run": ["a", "${study}/in", "${out}/a"]},
      {"name": "b", "run": ["b", "${out}/a", "${out}/b", "${v}"]}]})"),
                       .output_directory = temp_directory / "out"};
  const auto run_and_list_steps = [&] {
    execute_study(options, parse_command);
    return join(std::exchange(executed_steps, {}), "");
  };
  fs::create_directory(options.output_directory);
  temp_directory.write("in", "one");
  EXPECT_EQ(run_and_list_steps(), "ab");
  EXPECT_EQ(run_and_list_steps(), "");
  temp_directory.write("in", "one\nmore");
  EXPECT_EQ(run_and_list_steps(), "a");
  temp_directory.write("in", "three");
  EXPECT_EQ(run_and_list_steps(), "ab");
  fs::remove(temp_directory / "out/b");
  EXPECT_EQ(run_and_list_steps(), "b");
  options.overrides = {"v=2"};
  EXPECT_EQ(run_and_list_steps(), "b");
}

}  // namespace
}  // namespace cxrsev
