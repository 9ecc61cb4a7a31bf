// Declares point-to-point and collective communication between the processes that mpirun or srun started.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "cxrsev/core/version.hpp"
#include "cxrsev/engine/device/process_group.hpp"

namespace cxrsev {

class Communicator {
 public:
  struct Topology {
    int rank = 0;
    int world_size = 1;
    int local_rank = 0;
    int local_size = 1;
    int ranks_sharing_cores = 1;  // ranks whose CPU affinity overlaps this rank's, including this rank
  };

  virtual ~Communicator() = default;
  virtual const Topology& topology() const = 0;

  // These two functions are thread-safe if each thread uses its own `channel` (an MPI tag). Neither function
  // busy-waits.
  virtual void send(int destination_rank, int channel, const std::string& message) = 0;
  virtual std::optional<std::string> try_receive(int source_rank, int channel) = 0;

  // These functions are collective: every rank must call them.
  virtual bool is_equal_on_all_ranks(const std::string& text) = 0;
  virtual std::unique_ptr<ProcessGroup> create_process_group(std::optional<int> gpu_index) = 0;
  virtual void finalize() = 0;

  // Terminates all ranks immediately.
  virtual void abort(int exit_code) = 0;
};

// Returns null unless a launcher started several ranks with the same `command`. Loading MPI is slow, so it is loaded
// only under a launcher.
std::unique_ptr<Communicator> init_communicator(const std::string& command);

// Returns the version of MPI and, in a CUDA build, of NCCL.
LibraryVersions get_cluster_versions();

}  // namespace cxrsev
