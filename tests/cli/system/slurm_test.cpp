// Tests how slurm.sbatch assigns CPUs and GPUs to ranks, with a mock srun. scripts/slurm-check uses a real Slurm.
#include "cli/cli_fixture.hpp"

namespace cxrsev {
namespace {

class SlurmScript : public CliTest {
 protected:
  // Returns the arguments that the script passes to srun between its fixed options and the program.
  std::string get_srun_options(const std::string& variables, const std::string& command = "train") {
    write_executable("bin/srun", "#!/bin/sh\nenv >environment.txt\necho \"$*\"\n");
    const ProcessResult result =
        run_process(fmt::format(R"(-i PATH="$PWD/bin:$PATH" {} bash "$SOURCE/scripts/examples/slurm.sbatch" {})",
                                variables, command),
                    "PROGRAM=env");
    const std::string prefix = "--mpi=pmix --kill-on-bad-exit ";
    const std::string suffix = fmt::format(" cxrsev {}\n", command);
    if (result.exit_code == 0 && result.stdout_text.starts_with(prefix) && result.stdout_text.ends_with(suffix))
      return result.stdout_text.substr(prefix.size(), result.stdout_text.size() - prefix.size() - suffix.size());
    return result.stdout_text + result.stderr_text;
  }

  const std::string two_task_variables = "SLURM_NTASKS=2 SLURM_TASKS_PER_NODE=2 SLURM_JOB_CPUS_PER_NODE=16 ";
};

TEST_F(SlurmScript, DividesAllocatedCpusAmongRanks) {
  EXPECT_EQ(get_srun_options(two_task_variables), "--ntasks=2 --cpus-per-task=8 --ntasks-per-node=2");
  EXPECT_THAT(temp_directory.read("environment.txt"), HasSubstr("OMP_NUM_THREADS=8\n"));
  EXPECT_EQ(get_srun_options(two_task_variables + "SLURM_CPUS_PER_TASK=4 SLURM_HINT=nomultithread OMP_NUM_THREADS=3"),
            "--ntasks=2 --cpus-per-task=4 --ntasks-per-node=2");
  EXPECT_THAT(temp_directory.read("environment.txt"), HasSubstr("OMP_NUM_THREADS=3\n"));
  EXPECT_EQ(get_srun_options("SLURM_NTASKS=5 SLURM_TASKS_PER_NODE='2(x2),1' SLURM_JOB_CPUS_PER_NODE='72,24(x2)'"),
            "--ntasks=5 --cpus-per-task=12");
  EXPECT_EQ(get_srun_options("SLURM_TASKS_PER_NODE='8(x2)' SLURM_JOB_CPUS_PER_NODE='64(x2)' SLURM_CPUS_PER_TASK=8"),
            "--ntasks=2 --cpus-per-task=64 --ntasks-per-node=1");
}

TEST_F(SlurmScript, StartsOneRankPerGpu) {
  EXPECT_EQ(get_srun_options(two_task_variables + "SLURM_GPUS_PER_TASK=2 SLURM_TRES_PER_TASK=cpu=8,gres/gpu=2"),
            "--ntasks=4 --cpus-per-task=4 --ntasks-per-node=4 --gpus-per-node=4");
  EXPECT_THAT(temp_directory.read("environment.txt"), Not(HasSubstr("_PER_TASK")));
  EXPECT_EQ(get_srun_options("SLURM_NTASKS=3 SLURM_TASKS_PER_NODE=2,1 SLURM_JOB_CPUS_PER_NODE=16,8 "
                             "SLURM_GPUS_PER_TASK=a100:2"),
            "--ntasks=6 --cpus-per-task=4 --gpus-per-task=a100:1");
  EXPECT_EQ(get_srun_options("SLURM_TASKS_PER_NODE='1(x2)' SLURM_JOB_CPUS_PER_NODE='8(x2)' SLURM_GPUS_ON_NODE=4"),
            "--ntasks=8 --cpus-per-task=2 --ntasks-per-node=4 --gpus-per-node=4");
  EXPECT_EQ(get_srun_options("SLURM_TASKS_PER_NODE=1 SLURM_JOB_CPUS_PER_NODE=1 SLURM_GPUS=2 SLURM_GPUS_ON_NODE=2"),
            "--ntasks=2 --overcommit --cpus-per-task=1 --ntasks-per-node=2 --gpus-per-node=2");
}

TEST_F(SlurmScript, KeepsTaskCountIfExtraRanksWouldBeUnused) {
  EXPECT_EQ(get_srun_options(two_task_variables + "SLURM_GPUS_PER_TASK=2 SLURM_GPUS_ON_NODE=4", "predict"),
            "--ntasks=2 --cpus-per-task=8 --ntasks-per-node=2");
  EXPECT_EQ(get_srun_options(two_task_variables + "SLURM_GPUS_ON_NODE=1", "nas"),
            "--ntasks=2 --cpus-per-task=8 --ntasks-per-node=2 --gpus-per-node=1");
  EXPECT_EQ(get_srun_options("SLURM_NTASKS=2 SLURM_TASKS_PER_NODE='1(x2)' SLURM_JOB_CPUS_PER_NODE='8(x2)' "
                             "SLURM_GPUS=5 SLURM_GPUS_ON_NODE=4"),
            "--ntasks=2 --cpus-per-task=8 --ntasks-per-node=1");
}

}  // namespace
}  // namespace cxrsev
