#include "cxrsev/distributed/rank_devices.hpp"

#include <algorithm>

#include "cxrsev/core/parallel.hpp"
#include "cxrsev/engine/training/training.hpp"

namespace cxrsev {
namespace {

// Returns true if srun bound this task to dedicated GPUs, which holds if `visible_count` equals SLURM_GPUS_PER_TASK.
// Under a device cgroup, every task's CUDA_VISIBLE_DEVICES starts at 0, so that variable cannot identify a binding.
// With --gpu-bind=none, a task sees more GPUs than it requested.
bool is_bound_by_srun(size_t visible_count) {
  // Ranks that mpirun starts inherit the Slurm job's environment variables, but not its GPU binding.
  if (!get_environment_variable("SLURM_STEP_NUM_TASKS") || get_environment_variable("OMPI_COMM_WORLD_SIZE"))
    return false;
  double requested_count = 0;
  // The format is [TYPE:]COUNT[,[TYPE:]COUNT...].
  for (const std::string& request : split_text(get_environment_variable("SLURM_GPUS_PER_TASK").value_or(""), ','))
    requested_count += parse_number(request.substr(request.rfind(':') + 1)).value_or(0);
  return requested_count == static_cast<double>(visible_count);
}

}  // namespace

Strings select_rank_devices(const Strings& visible_devices, int local_rank, int local_size) {
  const size_t first_index = local_rank % visible_devices.size();
  Strings devices;
  if (is_bound_by_srun(visible_devices.size())) {
    std::ranges::rotate_copy(visible_devices, visible_devices.begin() + static_cast<ptrdiff_t>(first_index),
                             std::back_inserter(devices));
    return devices;
  }
  for (size_t i = first_index; i < visible_devices.size(); i += local_size) devices.push_back(visible_devices[i]);
  return devices;
}

RankResources get_rank_resources(const std::string& device, const Communicator::Topology& topology) {
  return {select_rank_devices(expand_device_names(device), topology.local_rank, topology.local_size),
          get_thread_count()};
}

}  // namespace cxrsev
