// Configures the thread count of the process, and runs parallel loops on that many threads.
#pragma once

#include <cstddef>
#include <functional>

namespace cxrsev {

// A `thread_count` of 0 selects OMP_NUM_THREADS or, if that is unset, the number of cores in the affinity mask.
void set_thread_count(int thread_count);
int get_thread_count();
// Declares that `process_count` processes run on the same cores. The default thread count is divided by it.
void set_local_process_count(int process_count);

// Overrides get_thread_count() on the calling thread until the guard is destroyed.
class ThreadCountGuard {
 public:
  explicit ThreadCountGuard(int thread_count);
  ~ThreadCountGuard();
  ThreadCountGuard(const ThreadCountGuard&) = delete;
  ThreadCountGuard& operator=(const ThreadCountGuard&) = delete;

 private:
  int previous_thread_count_;
};

// Calls `process_item(i)` for each i in [0, item_count). Stops early and throws if a call throws or a stop is
// requested.
void parallel_for(size_t item_count, const std::function<void(size_t)>& process_item);
// Works like parallel_for(), but runs `job_count` calls at a time. Inside each call, get_thread_count() returns the
// process's thread count divided by `job_count`.
void run_parallel_jobs(size_t item_count, int job_count, const std::function<void(size_t)>& process_item);

}  // namespace cxrsev
