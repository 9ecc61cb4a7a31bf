// Assigns a node's devices to its ranks.
#pragma once

#include "cxrsev/core/text.hpp"
#include "cxrsev/distributed/communicator.hpp"

namespace cxrsev {

// Returns the subset of `visible_devices` for one of a node's `local_size` ranks. The ranks partition the devices, or
// share them if there are too few. A rank that srun has bound to dedicated GPUs, as --gpus-per-task does, gets all of
// its visible devices.
Strings select_rank_devices(const Strings& visible_devices, int local_rank, int local_size);

struct RankResources {
  Strings devices;  // data-parallel training uses only the first
  int thread_count = 1;
};

// Returns the resources of the calling process, for the --device value `device`.
RankResources get_rank_resources(const std::string& device, const Communicator::Topology& topology);

}  // namespace cxrsev
