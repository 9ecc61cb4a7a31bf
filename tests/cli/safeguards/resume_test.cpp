// Tests that interrupted training resumes with bit-identical results.
#include <csignal>
#include <thread>

#include "cli/cli_fixture.hpp"
#include "cxrsev/core/progress.hpp"
#include "cxrsev/core/random.hpp"
#include "cxrsev/formats/artifacts/safetensors_header.hpp"

namespace cxrsev {
namespace {

class Resume : public CliTest {
 protected:
  void SetUp() override { prepare_cohort(); }

  // `epoch_count` applies only to train. A sweep takes its epochs from config.json.
  static std::string format_command(const std::string& command_name, const std::string& output_directory,
                                    int epoch_count = 60) {
    return fmt::format("{} config.json --device cpu --set train.select_by=loss --set model.dropout=0.1 --out {} {}",
                       command_name, output_directory,
                       command_name == "train" ? fmt::format("--set train.epochs={}", epoch_count) : "");
  }

  // Trains reference/ without interruption, and killed/ with 20 restarts. Each SIGKILL arrives at a random time within
  // one epoch after a new epoch was saved, so that it interrupts training or checkpointing and not start-up.
  void train_with_random_kills(const std::string& command_name, int epoch_count) {
    const Stopwatch stopwatch;
    run_and_parse_json(format_command(command_name, "reference", epoch_count));
    const double epoch_seconds =
        stopwatch.get_elapsed_seconds() / static_cast<double>(count_completed_epochs("reference"));
    const ForkServer& server = get_fork_server();
    Random random(1);
    for (int kill_count = 0; kill_count < 20; ++kill_count) {
      const size_t initial_epoch_count = count_completed_epochs("killed");
      server.start_command(format_command(command_name, "killed", epoch_count));
      const pid_t process = server.wait_for_process_id();
      wait_for_epochs("killed", initial_epoch_count + 1);
      std::this_thread::sleep_for(std::chrono::duration<double>(random.uniform(0, epoch_seconds)));
      kill(process, SIGKILL);
      ASSERT_EQ(server.wait_for_result().exit_code, 128 + SIGKILL);
      if (HasFailure()) return;  // wait_for_epochs() timed out
    }
    run_and_parse_json(format_command(command_name, "killed", epoch_count));
  }

  // Sends `signal_number` when the run has `epoch_count` epochs, and expects it to save a checkpoint and exit.
  void interrupt_training(const std::string& output_directory, int signal_number, size_t epoch_count) {
    const ForkServer& server = get_fork_server();
    server.start_command(format_command("train", output_directory));
    const pid_t process = server.wait_for_process_id();
    wait_for_epochs(output_directory, epoch_count);
    kill(process, signal_number);
    const ProcessResult result = server.wait_for_result();
    EXPECT_EQ(result.exit_code, 128 + signal_number);
    EXPECT_THAT(result.stderr_text, HasSubstr("saved at epoch"));
  }
};

TEST_F(Resume, KilledRunIsBitIdentical) {
  train_with_random_kills("train", 150);
  expect_same_files("reference", "killed");
}

using SlowResume = Resume;

TEST_F(SlowResume, KilledGridSweepIsBitIdentical) {
  Json config = read_json(temp_directory / "config.json");
  config["sweep"]["grid"] = {{"train.epochs", {8, 15, 130}}};
  config["train"].erase("epochs");
  write_json(temp_directory / "config.json", config);
  train_with_random_kills("nas", 0);
  expect_same_files("reference", "killed");
}

TEST_F(Resume, KilledHalvingSweepIsBitIdentical) {
  Json config = read_json(temp_directory / "config.json");
  config["sweep"] = {{"strategy", "halving"}, {"halving_factor", 2}, {"grid", {{"train.lr", {1e-3, 3e-3, 1e-4}}}}};
  config["train"]["epochs"] = 64;
  config["train"]["token_drop"] = 0.5;
  config["sweep"]["halving_rounds"] = 4;
  write_json(temp_directory / "config.json", config);
  train_with_random_kills("nas", 0);
  expect_same_files("reference", "killed");
}

TEST_F(Resume, SavesCheckpointOnSignal) {
  run_and_parse_json(format_command("train", "reference"));
  for (const int signal_number : {SIGINT, SIGTERM}) {
    interrupt_training("stopped", signal_number, count_completed_epochs("stopped") + 1);
  }
  run_and_parse_json(format_command("train", "stopped"));
  expect_same_files("reference", "stopped");
}

TEST_F(Resume, CheckpointRecordsPrecision) {
  for (const std::string precision : {"fp32", "bf16", "auto"}) {
    Json config = read_json(temp_directory / "config.json");
    config["train"]["precision"] = precision;
    write_json(temp_directory / "config.json", config);
    interrupt_training(precision, SIGTERM, 1);
    SafetensorsMetadata metadata = read_safetensors_metadata(temp_directory / precision / "resume.safetensors");
    EXPECT_EQ(metadata["device_type"], "CPU");
    if (precision != "auto") {
      EXPECT_EQ(metadata["precision"], precision);
      continue;
    }
    EXPECT_NE(metadata["precision"], "auto");
    EXPECT_THAT(run_checked(format_command("train", precision)).stderr_text,
                HasSubstr(fmt::format("(cpu, {},", metadata["precision"])));
  }
}

TEST_F(Resume, RejectsSecondWriter) {
  const pid_t process = start_process(format_command("train", "run"));
  wait_for_epochs("run", 1);
  kill(process, SIGSTOP);
  const ProcessResult second_writer_result = run_cli(format_command("train", "run"));
  kill(process, SIGCONT);
  EXPECT_NE(second_writer_result.exit_code, 0);
  EXPECT_THAT(second_writer_result.stderr_text, HasSubstr("another process is writing"));
  EXPECT_EQ(wait_for_process(process).exit_code, 0);
  run_and_parse_json(format_command("train", "reference"));
  expect_same_files("reference", "run");
}

TEST_F(Resume, FailedWritePreservesCheckpoint) {
  run_and_parse_json(format_command("train", "reference"));
  interrupt_training("run", SIGTERM, 2);
  const std::string checkpoint = temp_directory.read("run/resume.safetensors");

  const ProcessResult failed_write_result = run_cli(format_command("train", "run"), "ulimit -f 100");
  EXPECT_EQ(failed_write_result.exit_code, 1);
  EXPECT_THAT(failed_write_result.stderr_text, HasSubstr("cannot write run/resume.safetensors"));
  EXPECT_TRUE(temp_directory.read("run/resume.safetensors") == checkpoint);

  run_and_parse_json(format_command("train", "run"));
  expect_same_files("reference", "run");
}

TEST_F(Resume, RejectsCorruptCheckpoint) {
  interrupt_training("run", SIGTERM, 2);
  const std::string checkpoint = temp_directory.read("run/resume.safetensors");
  temp_directory.write("run/resume.safetensors", checkpoint.substr(0, checkpoint.size() - 4) + "XXXX");
  EXPECT_THAT(expect_rejection(format_command("train", "run")), HasSubstr("checksum"));
}

}  // namespace
}  // namespace cxrsev
