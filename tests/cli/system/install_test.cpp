// Tests the tree that `cmake --install` writes.
#include "cli/cli_fixture.hpp"

namespace cxrsev {
namespace {

class Installation : public CliTest {
 protected:
  void SetUp() override {
    const ProcessResult result =
        run_process("--install '" CXRSEV_BUILD "' --prefix \"$PWD/prefix\"", "PROGRAM='" CXRSEV_CMAKE "'");
    ASSERT_EQ(result.exit_code, 0) << result.stderr_text;
  }

  ProcessResult run_installed(const std::string& arguments) {
    return run_checked(arguments, "PROGRAM=prefix/bin/cxrsev");
  }

  std::string get_completions(const std::string& line) {
    temp_directory.write("complete.sh",
                         "source prefix/share/bash-completion/completions/cxrsev\nCOMP_WORDS=(cxrsev " + line +
                             ")\nCOMP_CWORD=$((${#COMP_WORDS[@]} - 1))\n_cxrsev\necho -n \"${COMPREPLY[*]}\"");
    const ProcessResult result = run_process("complete.sh", "PROGRAM=bash");
    EXPECT_EQ(result.exit_code, 0) << result.stderr_text;
    return result.stdout_text;
  }
};

TEST_F(Installation, ExecutableLocatesInstalledFiles) {
  EXPECT_THAT(run_installed("--version").stdout_text,
              AllOf(testing::StartsWith("cxrsev 0."), HasSubstr("LibTorch"), HasSubstr("Open MPI v"), HasSubstr("cpu"),
                    HasSubstr("prefix/share/cxrsev")));
  const auto count_trials = [&](const std::string& config) {
    return Json::parse(run_installed("nas --dry-run --json " + config).stdout_text)["trials"].size();
  };
  EXPECT_EQ(count_trials("configs/rsna/paper/sweep-tier1.json"), 24);
  temp_directory.write("user.json", R"({"extends": "configs/rsna/paper/sweep-tier1.json"})");
  EXPECT_EQ(count_trials("user.json --set train.lr=1e-4"), 8);
  // A file in the working directory takes precedence over the installed one.
  temp_directory.write("configs/rsna/paper/sweep-tier1.json",
                       R"({"data": {"manifest": "m.csv"}, "sweep": {"grid": {"model.name": ["resnet18"]}}})");
  EXPECT_EQ(count_trials("configs/rsna/paper/sweep-tier1.json"), 1);
  EXPECT_EQ(count_trials("user.json"), 1);
}

TEST_F(Installation, BashCompletesArguments) {
  EXPECT_EQ(get_completions("str"), "stratify");
  EXPECT_EQ(get_completions("--threads 2 nas sweep.json --dr"), "--dry-run");
  EXPECT_EQ(get_completions("evaluate run --split t"), "train test");
  EXPECT_EQ(get_completions("evaluate ru"), "");
}

}  // namespace
}  // namespace cxrsev
