// Declares the base fixture of the command-line tests, which runs the cxrsev executable in a temporary directory.
#pragma once

#include <map>
#include <nlohmann/json.hpp>

#include "cli/cli_process.hpp"
#include "cxrsev/core/json.hpp"
#include "cxrsev/formats/tables/csv.hpp"
#include "support/files.hpp"

namespace cxrsev {

// Returns the index of the first row whose `column` equals `value`. Throws Failure if there is none.
size_t get_first_row_index(const Table& table, const std::string& column, const std::string& value);

// Every `arguments` and `setup` parameter is shell text, in which $DATA is the real data directory and $SOURCE is the
// checkout. A `setup` runs before the program, and may export variables, set limits or change $PROGRAM.
class CliTest : public testing::Test {
 protected:
  // Runs cxrsev from a fork server. Each distinct `setup` starts one server, which inherits the environment of the
  // test at that time, so set variables in `setup` and not with setenv().
  ProcessResult run_cli(const std::string& arguments, const std::string& setup = "");
  // Throws Failure unless the exit code is 0.
  ProcessResult run_checked(const std::string& arguments, const std::string& setup = "");
  // Calls run_checked() with --json, and parses stdout.
  Json run_and_parse_json(const std::string& arguments);
  // Expects exit code 2, an empty stdout and an unchanged working directory. Returns stderr.
  std::string expect_rejection(const std::string& arguments);
  // Expects each command to be rejected with a message that contains the mapped substring.
  void expect_rejections(const std::map<std::string, std::string>& messages_by_arguments);
  // Returns the server that run_cli() uses, for a test that signals a running command.
  const ForkServer& get_fork_server(const std::string& setup = "");

  // These functions execute a new process, which takes about 0.8 s for cxrsev. Use them for a $PROGRAM other than
  // cxrsev, for a $LAUNCHER such as mpirun, or for concurrent commands.
  pid_t start_process(const std::string& arguments, const std::string& setup = "") const;
  ProcessResult wait_for_process(pid_t process) const;
  ProcessResult run_process(const std::string& arguments, const std::string& setup) const;

  // Writes phantoms to data/, then manifest.csv, tiers.csv, split.csv, and config.json for a very small model.
  void prepare_cohort();
  void write_executable(const fs::path& name, const std::string& text) const;
  Table read_output_table(const fs::path& name, const std::string& key_column = "id") const {
    return read_csv(temp_directory / name, {key_column});
  }
  // Returns the contents of every file under `directory`, by relative path.
  std::map<std::string, std::string> read_directory_files(const std::string& directory) const;

  // Expects both directories to contain the same files with the same bytes, except for timings.
  void expect_same_files(const std::string& expected_directory, const std::string& actual_directory) const;
  // Counts the epochs of a run directory, or of the first three trials of a sweep directory.
  size_t count_completed_epochs(const std::string& directory) const;
  // Waits for at least `expected_count` epochs. A timeout is a nonfatal failure, so the caller can stop its process.
  void wait_for_epochs(const std::string& directory, size_t expected_count) const;

  TemporaryDirectory temp_directory;

 private:
  std::string format_shell_setup(const std::string& setup) const;

  TemporaryDirectory state_directory_;  // the image cache and the logs of start_process()
  std::map<std::string, ForkServer> fork_servers_by_setup_;
};

}  // namespace cxrsev
