// Implements Communicator with MPI. MPI's default error handler aborts the job, so return codes are not checked.
#include <sched.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <mutex>
#include <thread>

#include "cxrsev/core/error.hpp"
#include "distributed/module_api.hpp"
#include "process_groups.hpp"

namespace cxrsev {
namespace {

int count_ranks_sharing_cores(MPI_Comm node_communicator, int local_size) {
  cpu_set_t local_affinity{};
  sched_getaffinity(0, sizeof local_affinity, &local_affinity);
  std::vector<cpu_set_t> affinities(local_size);
  MPI_Allgather(&local_affinity, sizeof local_affinity, MPI_BYTE, affinities.data(), sizeof local_affinity, MPI_BYTE,
                node_communicator);
  const auto overlaps_local_cores = [&](cpu_set_t affinity) {
    CPU_AND(&affinity, &affinity, &local_affinity);
    return CPU_COUNT(&affinity) > 0;
  };
  return std::max(1, static_cast<int>(std::ranges::count_if(affinities, overlaps_local_cores)));
}

class MpiCommunicator : public Communicator {
 public:
  MpiCommunicator() {
    int provided_thread_level = 0;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided_thread_level);
    if (provided_thread_level < MPI_THREAD_SERIALIZED)
      throw Failure("the MPI library does not support MPI_THREAD_SERIALIZED");
    MPI_Comm_rank(MPI_COMM_WORLD, &topology_.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &topology_.world_size);
    MPI_Comm node_communicator = MPI_COMM_NULL;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node_communicator);
    MPI_Comm_rank(node_communicator, &topology_.local_rank);
    MPI_Comm_size(node_communicator, &topology_.local_size);
    topology_.ranks_sharing_cores = count_ranks_sharing_cores(node_communicator, topology_.local_size);
    MPI_Comm_free(&node_communicator);
  }

  const Topology& topology() const override { return topology_; }

  // NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): it does not know that MPI_Test completes a request
  void send(int destination_rank, int channel, const std::string& message) override {
    std::unique_lock lock(mpi_mutex_);
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Isend(message.data(), static_cast<int>(message.size()), MPI_CHAR, destination_rank, channel, MPI_COMM_WORLD,
              &request);
    for (int is_complete = 0; MPI_Test(&request, &is_complete, MPI_STATUS_IGNORE), is_complete == 0; lock.lock()) {
      lock.unlock();
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }
  // NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker)

  std::optional<std::string> try_receive(int source_rank, int channel) override {
    const std::scoped_lock lock(mpi_mutex_);
    int has_message = 0;
    MPI_Status status{};
    MPI_Iprobe(source_rank, channel, MPI_COMM_WORLD, &has_message, &status);
    if (has_message == 0) return std::nullopt;
    int byte_count = 0;
    MPI_Get_count(&status, MPI_CHAR, &byte_count);
    std::string message(byte_count, '\0');
    MPI_Recv(message.data(), byte_count, MPI_CHAR, source_rank, channel, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return message;
  }

  bool is_equal_on_all_ranks(const std::string& text) override {
    const uint64_t local_hash = std::hash<std::string>()(text);
    uint64_t root_hash = local_hash;
    MPI_Bcast(&root_hash, 1, MPI_UINT64_T, 0, MPI_COMM_WORLD);
    return !MpiProcessGroup().all_reduce_any(local_hash != root_hash);
  }

  std::unique_ptr<ProcessGroup> create_process_group(std::optional<int> gpu_index) override {
    return gpu_index ? create_nccl_process_group(*gpu_index) : std::make_unique<MpiProcessGroup>();
  }

  void finalize() override { MPI_Finalize(); }
  void abort(int exit_code) override { MPI_Abort(MPI_COMM_WORLD, exit_code); }

 private:
  Topology topology_;
  std::mutex mpi_mutex_;
};

std::unique_ptr<Communicator> create_mpi_communicator() { return std::make_unique<MpiCommunicator>(); }

LibraryVersions get_mpi_and_nccl_versions() {
  LibraryVersions versions = get_nccl_versions();
  std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> text{};
  int length = 0;
  MPI_Get_library_version(text.data(), &length);
  const std::string_view description = text.data();
  versions["MPI"] = description.substr(0, description.find_first_of(",\n"));
  return versions;
}

}  // namespace

extern "C" const ClusterModuleApi cxrsev_cluster{create_mpi_communicator, get_mpi_and_nccl_versions};

}  // namespace cxrsev
