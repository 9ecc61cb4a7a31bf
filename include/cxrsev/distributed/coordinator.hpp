// Declares Coordinator, which runs on rank 0 under mpirun or srun.
#pragma once

#include <functional>
#include <mutex>
#include <set>
#include <vector>

#include "cxrsev/core/json.hpp"
#include "cxrsev/distributed/communicator.hpp"
#include "cxrsev/distributed/rank_devices.hpp"
#include "cxrsev/distributed/requests.hpp"
#include "cxrsev/engine/training/training.hpp"

namespace cxrsev {

// Sends requests to the workers, while rank 0 runs the command in the same way as a single process.
//
// A sweep calls query_worker_resources() once, and then run_trial() from any number of threads. Data-parallel training
// calls run_data_parallel() from one thread. Each call rethrows a worker's exception with its original type. Call
// finalize() last, also after an error, since the workers wait for it.
class Coordinator {
 public:
  explicit Coordinator(Communicator& communicator) : communicator_(communicator) {}

  const Communicator::Topology& topology() const { return communicator_.topology(); }

  // Starts a sweep on each worker, and returns the resources of ranks 1 to world_size - 1. Throws an InputError if a
  // worker finds no file at `shared_file`; an empty path disables this check.
  std::vector<RankResources> query_worker_resources(const RankOptions& options, const fs::path& shared_file);

  // Blocks until the worker at `request.slot.rank` has trained the trial.
  void run_trial(const TrialRequest& request, const RankOptions& options);

  // Calls `train_on_root` with a factory whose create_process_group() starts training on the workers. The workers stay
  // idle if that method is not called, for example because the run has already finished.
  void run_data_parallel(const DataParallelRequest& request, const RankOptions& options,
                         const std::function<void(ProcessGroupFactory&)>& train_on_root);

  // Shuts the workers down. If they may be blocked in a collective operation, aborts all ranks with `exit_code`.
  void finalize(int exit_code);

 private:
  class RootGroupFactory;

  // Returns the channel on which the response will arrive.
  int send_request(int rank, Json message, const RankOptions& options);
  Json wait_for_response(int rank, int channel);

  Communicator& communicator_;
  std::mutex channels_mutex_;
  std::set<int> channels_in_use_;
  bool workers_in_collective_ = false;
};

}  // namespace cxrsev
