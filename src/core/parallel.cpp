#include "cxrsev/core/parallel.hpp"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <utility>
#include <vector>

#include "cxrsev/core/interrupt.hpp"
#include "cxrsev/core/text.hpp"

namespace cxrsev {
namespace {

std::atomic<int> configured_thread_count = 0;
int core_sharing_process_count = 1;
thread_local int thread_count_override = 0;

void run_on_threads(size_t item_count, int worker_count, int threads_per_worker,
                    const std::function<void(size_t)>& process_item) {
  std::atomic<size_t> next_index = 0;
  const auto run_worker = [&] {
    const ThreadCountGuard guard(threads_per_worker);
    try {
      for (size_t i = next_index++; i < item_count; i = next_index++) {
        throw_if_stop_requested();
        process_item(i);
      }
    } catch (...) {
      next_index = item_count;
      throw;
    }
  };
  std::vector<std::future<void>> workers;
  for (size_t i = 1; i < std::min<size_t>(item_count, worker_count); ++i) {
    workers.push_back(std::async(std::launch::async, run_worker));
  }
  run_worker();
  for (auto& worker : workers) worker.get();
}

}  // namespace

ThreadCountGuard::ThreadCountGuard(int thread_count)
    : previous_thread_count_(std::exchange(thread_count_override, thread_count)) {}
ThreadCountGuard::~ThreadCountGuard() { thread_count_override = previous_thread_count_; }

void set_local_process_count(int process_count) { core_sharing_process_count = process_count; }

void set_thread_count(int thread_count) { configured_thread_count = thread_count; }

int get_thread_count() {
  if (thread_count_override > 0) return thread_count_override;
  if (configured_thread_count > 0) return configured_thread_count;
  const double omp_thread_count = parse_number(get_environment_variable("OMP_NUM_THREADS").value_or("")).value_or(0);
  if (omp_thread_count >= 1) return static_cast<int>(std::min(omp_thread_count, 1024.0));
  cpu_set_t cpu_set;
  return sched_getaffinity(0, sizeof cpu_set, &cpu_set) == 0
             ? std::max(1, CPU_COUNT(&cpu_set) / core_sharing_process_count)
             : 1;
}

void parallel_for(size_t item_count, const std::function<void(size_t)>& process_item) {
  run_on_threads(item_count, get_thread_count(), 1, process_item);
}

void run_parallel_jobs(size_t item_count, int job_count, const std::function<void(size_t)>& process_item) {
  run_on_threads(item_count, job_count, std::max(1, get_thread_count() / job_count), process_item);
}

}  // namespace cxrsev
