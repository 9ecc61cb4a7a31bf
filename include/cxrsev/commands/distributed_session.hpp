// Initializes and finalizes this process as a rank of an mpirun or srun job.
#pragma once

#include <memory>

#include "cxrsev/core/text.hpp"
#include "cxrsev/pipeline/runtime.hpp"

namespace cxrsev {

class Communicator;

// Assigns this process the role of coordinator (rank 0) or worker.
//
// Call initialize() before a command that supports several ranks. A worker then calls run_worker() instead of the
// command, and any other process runs the command with coordinator() in its Runtime. Call finalize() last, also after
// an error. Without a launcher, or without initialize(), the process is not a worker and has no coordinator.
class DistributedSession {
 public:
  DistributedSession();
  ~DistributedSession();

  // Initializes the communicator if a launcher started all ranks with the same `arguments` and working directory.
  void initialize(const Strings& arguments);
  bool is_worker() const { return communicator_ && !coordinator_; }
  Coordinator* coordinator() const { return coordinator_.get(); }

  // Handles the coordinator's requests until it shuts down.
  void run_worker();
  // Aborts all ranks if this rank's failure would otherwise block them indefinitely.
  void finalize(int exit_code);

 private:
  std::unique_ptr<Communicator> communicator_;
  std::unique_ptr<Coordinator> coordinator_;
};

}  // namespace cxrsev
