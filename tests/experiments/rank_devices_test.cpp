// Tests how the GPUs of a node are assigned to its ranks.
#include "cxrsev/distributed/rank_devices.hpp"

#include <cstdlib>

#include "support/files.hpp"

namespace cxrsev {
namespace {

class RankDevices : public testing::Test {
 protected:
  void SetUp() override { unset_launcher_variables(); }
  void TearDown() override { unset_launcher_variables(); }

  static void unset_launcher_variables() {
    for (const char* name : {"SLURM_STEP_NUM_TASKS", "SLURM_GPUS_PER_TASK", "OMPI_COMM_WORLD_SIZE"}) unsetenv(name);
  }

  const Strings two_gpus{"cuda:0", "cuda:1"};
  const Strings four_gpus{"cuda:0", "cuda:1", "cuda:2", "cuda:3"};
};

TEST_F(RankDevices, RanksPartitionSharedGpus) {
  EXPECT_THAT(select_rank_devices(four_gpus, 1, 2), ElementsAre("cuda:1", "cuda:3"));
  EXPECT_THAT(select_rank_devices(two_gpus, 2, 3), ElementsAre("cuda:0"));
}

TEST_F(RankDevices, RankWithGpuBindingUsesAllVisibleGpus) {
  setenv("SLURM_STEP_NUM_TASKS", "2", 1);
  for (const char* gpus_per_task : {"2", "a100:2", "a100:1,v100:1"}) {
    setenv("SLURM_GPUS_PER_TASK", gpus_per_task, 1);
    EXPECT_THAT(select_rank_devices(two_gpus, 1, 2), ElementsAre("cuda:1", "cuda:0")) << gpus_per_task;
    EXPECT_THAT(select_rank_devices(four_gpus, 1, 2), ElementsAre("cuda:1", "cuda:3")) << gpus_per_task;
  }
  setenv("OMPI_COMM_WORLD_SIZE", "2", 1);
  EXPECT_THAT(select_rank_devices(two_gpus, 1, 2), ElementsAre("cuda:1"));
}

}  // namespace
}  // namespace cxrsev
