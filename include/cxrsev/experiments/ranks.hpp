// Connects training to the distributed module: queries the resources of rank 0, and handles requests on the other
// ranks.
#pragma once

#include "cxrsev/distributed/communicator.hpp"
#include "cxrsev/distributed/rank_devices.hpp"
#include "cxrsev/distributed/requests.hpp"
#include "cxrsev/pipeline/runtime.hpp"

namespace cxrsev {

RankOptions get_rank_options(const Runtime& runtime);

// Returns the resources of rank 0, or of the only process if there is no launcher.
RankResources get_root_resources(const Runtime& runtime);

// Runs a Worker that trains as the coordinator requests, until the coordinator shuts it down.
void run_training_worker(Communicator& communicator);

}  // namespace cxrsev
