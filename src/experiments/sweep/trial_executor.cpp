#include "cxrsev/experiments/sweep/trial_executor.hpp"

#include <algorithm>

#include "cxrsev/core/io/directory_lock.hpp"
#include "cxrsev/core/parallel.hpp"
#include "cxrsev/distributed/coordinator.hpp"
#include "cxrsev/experiments/ranks.hpp"

namespace cxrsev {

std::vector<TrialSlot> initialize_trial_slots(const Runtime& runtime, int jobs_per_device,
                                              const fs::path& shared_file) {
  std::vector<RankResources> resources_by_rank{get_root_resources(runtime)};
  if (runtime.coordinator != nullptr) {
    std::ranges::copy(runtime.coordinator->query_worker_resources(get_rank_options(runtime), shared_file),
                      std::back_inserter(resources_by_rank));
  }
  std::vector<TrialSlot> slots;
  for (int job = 0; job < jobs_per_device; ++job) {
    for (int rank = 0; rank < std::ssize(resources_by_rank); ++rank) {
      const auto& [devices, thread_count] = resources_by_rank[rank];
      const int threads_per_slot = std::max(1, thread_count / jobs_per_device / static_cast<int>(devices.size()));
      for (const std::string& device : devices) slots.push_back({rank, device, threads_per_slot});
    }
  }
  return slots;
}

TrainResult TrialExecutor::run_trial(const TrialRequest& request) {
  if (request.slot.rank == 0) return run_local_trial(request);
  runtime_.coordinator->run_trial(request, get_rank_options(runtime_));
  // Creating the lock file makes an NFS client revalidate its cached listing of the directory.
  const DirectoryLock lock(request.run.path);
  return read_train_result(request.run, request.config);
}

TrainResult TrialExecutor::run_local_trial(const TrialRequest& request) {
  const TrainingJob job{.config = request.config,
                        .run = request.run,
                        .device = request.slot.device,
                        .pause_after_epochs = request.pause_after_epochs,
                        .log_prefix = request.log_prefix,
                        .cache_directory = runtime_.get_cache_directory()};
  const ThreadCountGuard thread_count_guard(request.slot.thread_count);
  const DirectoryLock lock(job.run.path);
  return train_or_resume(job, *data_cache_.get_or_prepare(TrainingDataRequest(job.config, job.run)));
}

}  // namespace cxrsev
