#include "cli/cli_fixture.hpp"

#include <unistd.h>

#include "cxrsev/cohort/phantoms.hpp"

namespace cxrsev {
namespace {

std::map<fs::path, fs::file_time_type> read_modification_times(const fs::path& directory) {
  std::map<fs::path, fs::file_time_type> times;
  for (const auto& entry : fs::recursive_directory_iterator(directory)) {
    times[entry.path()] = entry.is_directory() ? fs::file_time_type() : entry.last_write_time();
  }
  return times;
}

// Returns the part of a file's `contents` that does not depend on the clock.
std::string remove_timings(const fs::path& file, const std::string& contents) {
  // Every TensorBoard event has a wall time, so only the file size is reproducible.
  if (file.filename() == "events.out.tfevents.cxrsev") return std::to_string(contents.size());
  if (!contains({"history.csv", "trials.csv"}, file.filename().string())) return contents;
  Table table = parse_csv(contents, "", {"seconds"});
  table.remove_column("seconds");
  return format_csv(table);
}

}  // namespace

size_t get_first_row_index(const Table& table, const std::string& column, const std::string& value) {
  if (const auto row = find_index(table.get_column(column), value)) return *row;
  throw Failure("no row has '{}' in the column '{}'", value, column);
}

std::string CliTest::format_shell_setup(const std::string& setup) const {
  return fmt::format(
      "cd '{}'; export CXRSEV_CACHE='{}/cache' CXRSEV_SALT=test DATA='{}' SOURCE='{}' PROGRAM='{}'; LAUNCHER=\n{}",
      temp_directory.path().string(), state_directory_.path().string(), get_test_data_directory().string(),
      get_source_path("").string(), CXRSEV_PROGRAM, setup);
}

const ForkServer& CliTest::get_fork_server(const std::string& setup) {
  return fork_servers_by_setup_.try_emplace(setup, format_shell_setup(setup)).first->second;
}

ProcessResult CliTest::run_cli(const std::string& arguments, const std::string& setup) {
  const ForkServer& server = get_fork_server(setup);
  server.start_command(arguments);
  return server.wait_for_result();
}

ProcessResult CliTest::run_checked(const std::string& arguments, const std::string& setup) {
  ProcessResult result = run_cli(arguments, setup);
  if (result.exit_code != 0)
    throw Failure("cxrsev {} exited with code {}:\n{}", arguments, result.exit_code, result.stderr_text);
  return result;
}

Json CliTest::run_and_parse_json(const std::string& arguments) {
  return Json::parse(run_checked(arguments + " --json").stdout_text);
}

std::string CliTest::expect_rejection(const std::string& arguments) {
  const auto initial_times = read_modification_times(temp_directory.path());
  const ProcessResult result = run_cli(arguments);
  EXPECT_EQ(result.exit_code, 2) << arguments << '\n' << result.stderr_text;
  EXPECT_EQ(result.stdout_text, "") << arguments;
  EXPECT_TRUE(read_modification_times(temp_directory.path()) == initial_times)
      << arguments << " modified the working directory";
  return result.stderr_text;
}

void CliTest::expect_rejections(const std::map<std::string, std::string>& messages_by_arguments) {
  for (const auto& [arguments, message] : messages_by_arguments)
    EXPECT_THAT(expect_rejection(arguments), HasSubstr(message)) << arguments;
}

pid_t CliTest::start_process(const std::string& arguments, const std::string& setup) const {
  return spawn_shell(fmt::format("{}\nexec $LAUNCHER \"$PROGRAM\" {}", format_shell_setup(setup), arguments),
                     state_directory_.path(), STDIN_FILENO);
}

ProcessResult CliTest::wait_for_process(pid_t process) const {
  return wait_for_shell(process, state_directory_.path());
}

ProcessResult CliTest::run_process(const std::string& arguments, const std::string& setup) const {
  return wait_for_process(start_process(arguments, setup));
}

void CliTest::prepare_cohort() {
  write_phantoms(temp_directory / "data", {.image_count = 120, .image_size = 32});
  run_and_parse_json(
      "annotate-extent --labels data/stage_2_train_labels.csv --images data/stage_2_train_images "
      "--metadata data/metadata.csv --out manifest.csv");
  run_and_parse_json("stratify manifest.csv --out tiers.csv");
  run_and_parse_json("split tiers.csv --out split.csv");
  temp_directory.write("config.json", R"({
    "data": {"manifest": "split.csv", "image_size": 16,
             "classes": {"normal": ["normal"], "severe": ["severity_3_severe"]}},
    "model": {"name": "vit_micro_8", "weights": "none"},
    "train": {"epochs": 3, "lr": 3e-3}})");
}

void CliTest::write_executable(const fs::path& name, const std::string& text) const {
  fs::permissions(temp_directory.write(name, text), fs::perms::owner_all);
}

std::map<std::string, std::string> CliTest::read_directory_files(const std::string& directory) const {
  std::map<std::string, std::string> files;
  for (const auto& entry : fs::recursive_directory_iterator(temp_directory / directory)) {
    if (!entry.is_directory())
      files[entry.path().lexically_relative(temp_directory / directory)] = read_file_contents(entry.path());
  }
  return files;
}

void CliTest::expect_same_files(const std::string& expected_directory, const std::string& actual_directory) const {
  const auto expected_files = read_directory_files(expected_directory);
  const auto actual_files = read_directory_files(actual_directory);
  ASSERT_FALSE(expected_files.empty()) << expected_directory << " is empty";
  EXPECT_EQ(actual_files.size(), expected_files.size());
  for (const auto& [name, contents] : expected_files) {
    ASSERT_TRUE(actual_files.contains(name)) << actual_directory << " has no " << name;
    EXPECT_TRUE(remove_timings(name, actual_files.at(name)) == remove_timings(name, contents)) << name;
  }
}

size_t CliTest::count_completed_epochs(const std::string& directory) const {
  size_t epoch_count = 0;
  for (const char* run : {"", "trial-01", "trial-02", "trial-03"}) {
    const fs::path history_file = fs::path(directory) / run / "history.csv";
    if (fs::exists(temp_directory / history_file)) epoch_count += read_output_table(history_file, "epoch").size();
  }
  return epoch_count;
}

void CliTest::wait_for_epochs(const std::string& directory, size_t expected_count) const {
  if (wait_until([&] { return count_completed_epochs(directory) >= expected_count; })) return;
  ADD_FAILURE() << fmt::format("timed out after {} s: '{}' has {} completed epochs, expected at least {}",
                               wait_timeout_seconds, directory, count_completed_epochs(directory), expected_count);
}

}  // namespace cxrsev
