// Tests data-parallel training and distributed sweeps under mpirun, against single-process results.
#include <csignal>

#include "cli/cli_fixture.hpp"

namespace cxrsev {
namespace {

// Open MPI listens on every interface, so it runs in a network namespace that has only the loopback interface.
const std::string namespace_launcher = "unshare --map-root-user --net " CXRSEV_ISOLATED;

// Returns the `setup` that starts `world_size` ranks. Each rank runs the program through the `wrapper` command.
std::string format_mpirun_setup(int world_size, const std::string& wrapper = "") {
  return fmt::format("LAUNCHER='{} {} --allow-run-as-root --oversubscribe --bind-to none -n {} {}'", namespace_launcher,
                     CXRSEV_MPIRUN, world_size, wrapper);
}

class Mpi : public CliTest {
 protected:
  void SetUp() override {
    const ProcessResult probe_result = run_process("", "PROGRAM=true LAUNCHER='" + namespace_launcher + "'");
    const std::string error_line = probe_result.stderr_text.substr(0, probe_result.stderr_text.find('\n'));
    if (probe_result.exit_code != 0 &&
        (error_line.starts_with("unshare: ") || error_line.starts_with("loopback_only: ")))
      GTEST_SKIP() << "cannot create a network namespace: " << error_line;
    ASSERT_EQ(probe_result.exit_code, 0) << probe_result.stderr_text;
    prepare_cohort();
    temp_directory.write("record-pid.sh", "echo $$ >pid-$OMPI_COMM_WORLD_RANK; exec \"$@\"");
  }

  static std::string format_train_command(const std::string& extra_arguments) {
    return "train config.json --device cpu --threads 1 --set train.precision=fp32 --set train.select_by=loss " +
           extra_arguments;
  }
  static std::string format_nas_command(const std::string& extra_arguments) {
    return R"(nas config.json --device cpu --threads 1 --set train.select_by=loss --set model.dropout=0.1 )"
           R"(--set 'sweep.grid={"train.lr": [1e-5, 3e-3, 1e-3, 1e30], "train.seed": [1, 2]}' )" +
           extra_arguments;
  }

  ProcessResult run_distributed(const std::string& arguments, int world_size) {
    const ProcessResult result = run_process(arguments, format_mpirun_setup(world_size));
    EXPECT_EQ(result.exit_code, 0) << result.stderr_text;
    return result;
  }

  void expect_runs_near(const std::string& expected_run, const std::string& actual_run, double tolerance) const {
    for (const auto& [file, key_column, column] : {std::tuple{"/history.csv", "epoch", "train_loss"},
                                                   {"/history.csv", "epoch", "val_loss"},
                                                   {"/predictions.csv", "id", "p_severe"}}) {
      const Table expected = read_output_table(expected_run + file, key_column);
      const Table actual = read_output_table(actual_run + file, key_column);
      ASSERT_GT(expected.size(), 0) << file;
      ASSERT_EQ(actual.get_column(key_column), expected.get_column(key_column));
      for (size_t row = 0; row < actual.size(); ++row) {
        EXPECT_NEAR(std::stod(actual.get_column(column)[row]), std::stod(expected.get_column(column)[row]), tolerance)
            << column;
      }
    }
  }

  // Starts two ranks, sends `signal_number` to `rank` after six more epochs, and waits for the job to exit.
  ProcessResult signal_rank(const std::string& arguments, const std::string& output_directory, int rank,
                            int signal_number) {
    const size_t initial_epoch_count = count_completed_epochs(output_directory);
    const pid_t job =
        start_process(arguments + " --out " + output_directory, format_mpirun_setup(2, "sh record-pid.sh"));
    wait_for_epochs(output_directory, initial_epoch_count + 6);
    kill(std::stoi(temp_directory.read(fmt::format("pid-{}", rank))), signal_number);
    return wait_for_process(job);
  }
};

TEST_F(Mpi, SweepMatchesSingleProcess) {
  for (const std::string strategy : {"grid", "halving"}) {
    const std::string command = format_nas_command("--set train.epochs=9 --json --set sweep.strategy=" + strategy);
    const Json single_process_sweep =
        Json::parse(run_checked(fmt::format("{} --out one-{}", command, strategy)).stdout_text);
    const ProcessResult distributed_result = run_distributed(fmt::format("{} --out two-{}", command, strategy), 2);
    EXPECT_EQ(Json::parse(distributed_result.stdout_text)["best"]["trial"], single_process_sweep["best"]["trial"]);
    EXPECT_THAT(distributed_result.stderr_text, AllOf(HasSubstr("on rank 0"), HasSubstr("on rank 1")));
    expect_same_files("one-" + strategy, "two-" + strategy);
  }
}

TEST_F(Mpi, DataParallelVitMatchesSingleProcess) {
  // A batch size of 7 is not divisible by 2 or 3 ranks, and a batch size of 2 leaves one of 3 ranks without an image.
  for (const std::string batch_size : {"7", "2"}) {
    const std::string command =
        format_train_command("--set train.clip_norm=1 --set train.accumulation=2 --set train.batch_size=" + batch_size);
    run_and_parse_json(fmt::format("{} --out one{}", command, batch_size));
    for (const int world_size : {2, 3}) {
      const std::string output_directory = fmt::format("ranks{}-{}", world_size, batch_size);
      EXPECT_THAT(run_distributed(fmt::format("{} --out {}", command, output_directory), world_size).stderr_text,
                  HasSubstr("ranks share each batch"));
      expect_runs_near("one" + batch_size, output_directory, 1e-4);
    }
  }
}

TEST_F(Mpi, SyncBatchNormMatchesSingleProcess) {
  const std::string command = format_train_command(
      "--set model.name=resnet18 --set data.image_size=64 --set train.optimizer=sgd --set train.lr=1e-4 "
      "--set train.epochs=1 --set train.batch_size=2 --set train.accumulation=4");
  run_and_parse_json(command + " --out one");
  run_distributed(command + " --out three", 3);
  expect_runs_near("one", "three", 2e-3);
}

TEST_F(Mpi, TrainingResumesAfterRankFailureWithDifferentWorldSize) {
  const std::string command = format_train_command("--set train.epochs=150 --set train.lr=1e-4");
  run_and_parse_json(command + " --out reference");
  for (const int rank : {1, 0}) EXPECT_NE(signal_rank(command, "interrupted", rank, SIGKILL).exit_code, 0);
  const ProcessResult stopped_result = signal_rank(command, "interrupted", 1, SIGTERM);
  EXPECT_EQ(stopped_result.exit_code, 128 + SIGTERM);
  EXPECT_THAT(stopped_result.stderr_text, HasSubstr("saved at epoch"));
  EXPECT_THAT(run_distributed(command + " --out interrupted", 3).stderr_text, HasSubstr("continuing after"));
  expect_runs_near("reference", "interrupted", 1e-3);
}

using SlowMpi = Mpi;

TEST_F(SlowMpi, SweepResumesAfterRankFailureWithDifferentWorldSize) {
  // The sweep must keep both ranks busy through four interruptions. After one rank dies, the other keeps training
  // until mpirun terminates it.
  const std::string command =
      format_nas_command(R"(--set train.epochs=250 --set 'sweep.grid={"train.seed": [1, 2, 3]}')");
  run_and_parse_json(command + " --out reference");
  for (const int rank : {1, 0}) EXPECT_NE(signal_rank(command, "interrupted", rank, SIGKILL).exit_code, 0);
  for (const int rank : {1, 0}) EXPECT_EQ(signal_rank(command, "interrupted", rank, SIGTERM).exit_code, 128 + SIGTERM);
  run_and_parse_json(command + " --out interrupted");
  expect_same_files("reference", "interrupted");
}

TEST_F(Mpi, ReassignsTrialsOfFailingRank) {
  temp_directory.write("no-cache.sh",
                       "[ $OMPI_COMM_WORLD_RANK = 0 ] || export CXRSEV_CACHE=config.json/cache; exec \"$@\"");
  run_and_parse_json(format_nas_command("--out reference"));
  EXPECT_THAT(run_process(format_nas_command("--out degraded"), format_mpirun_setup(2, "sh no-cache.sh")).stderr_text,
              HasSubstr("retrying them on the other devices"));
  expect_same_files("reference", "degraded");
}

TEST_F(Mpi, PropagatesExitCodes) {
  const ProcessResult rejected_result =
      run_process(format_train_command("--set train.lr=fast --out run"), format_mpirun_setup(2));
  EXPECT_EQ(rejected_result.exit_code, 2);
  EXPECT_THAT(rejected_result.stderr_text, HasSubstr("train.lr must be"));
  // Only one rank prints the error.
  EXPECT_EQ(rejected_result.stderr_text.find("train.lr must be"),
            rejected_result.stderr_text.rfind("train.lr must be"));
  const ProcessResult diverged_result =
      run_process(format_train_command("--set train.lr=1e30 --out diverged"), format_mpirun_setup(2));
  EXPECT_EQ(diverged_result.exit_code, 1);
  EXPECT_THAT(diverged_result.stderr_text, HasSubstr("diverged"));
}

TEST_F(Mpi, StudyDistributesTrainingSteps) {
  temp_directory.write("study.json", R"({"steps": [
    {"name": "train", "run": ["train", "config.json", "--out=${out}/run"]},
    {"name": "test", "run": ["evaluate", "${out}/run", "--split=test"]}]})");
  for (const char* status : {"ran", "unchanged"}) {
    const Json steps =
        Json::parse(run_distributed("run study.json --device cpu --json --out results", 2).stdout_text)["steps"];
    EXPECT_EQ(steps[0]["status"], status);
  }
  EXPECT_THAT(temp_directory.read("results/run/summary.json"), HasSubstr("2 ranks"));
}

TEST_F(Mpi, RanksWithDifferentCommandsRunIndependently) {
  temp_directory.write("per-rank-output.sh", "exec \"$@\" --out run-$OMPI_COMM_WORLD_RANK");
  EXPECT_EQ(run_process(format_train_command(""), format_mpirun_setup(2, "sh per-rank-output.sh")).exit_code, 0);
  expect_same_files("run-0", "run-1");
}

TEST_F(Mpi, WarnsIfSlurmTasksLackPmix) {
  EXPECT_THAT(run_cli(format_train_command("--out independent"), "export SLURM_STEP_NUM_TASKS=2").stderr_text,
              HasSubstr("srun --mpi=pmix"));
}

}  // namespace
}  // namespace cxrsev
