// Defines the parallel loops of the CPU kernels.
#pragma once

#include <ATen/Parallel.h>
#include <c10/util/FunctionRef.h>

#include <algorithm>
#include <atomic>
#include <optional>
#include <vector>

#include "vector_math.hpp"

namespace cxrsev::ops::cpu {

// Returns the number of threads that a parallel loop would use. A nested loop is serial.
inline int64_t count_available_threads() { return at::in_parallel_region() ? 1 : at::get_num_threads(); }

// Calls `function(begin, end)` in parallel for disjoint ranges that cover [0, size). Each thread starts on its own
// contiguous part, which keeps data in its cache from one loop to the next. It then steals ranges from the other parts,
// because hybrid, hyperthreaded and virtual cores differ in speed. No result may depend on the ranges.
inline void parallel_for_ranges(int64_t size, c10::function_ref<void(int64_t, int64_t)> function) {
  constexpr int64_t ranges_per_thread = 16;
  const int64_t part_count = std::min(size, count_available_threads());
  if (part_count == 1) function(0, size);
  if (part_count <= 1) return;
  const int64_t range_size = ceil_div(size, part_count * ranges_per_thread);
  std::vector<std::atomic<int64_t>> claimed_counts(part_count);
  at::parallel_for(0, part_count, 1, [&](int64_t first_part, int64_t /*end*/) {
    for (int64_t i = 0; i < part_count; ++i) {
      const int64_t part = (first_part + i) % part_count;
      const int64_t part_end = size * (part + 1) / part_count;
      const auto claim_range = [&] { return size * part / part_count + claimed_counts[part].fetch_add(range_size); };
      for (int64_t begin = claim_range(); begin < part_end; begin = claim_range())
        function(begin, std::min(begin + range_size, part_end));
    }
  });
}

// Returns each index in [0, size) once, to whichever thread claims it first.
class TaskCounter {
 public:
  explicit TaskCounter(int64_t size) : size_(size) {}

  std::optional<int64_t> claim_task() {
    const int64_t index = next_index_++;
    return index < size_ ? std::optional(index) : std::nullopt;
  }

 private:
  int64_t size_;
  std::atomic<int64_t> next_index_ = 0;
};

// Calls `worker` once on each thread, so that it can allocate its buffers once and then claim tasks until none remains.
inline void parallel_for_workers(int64_t task_count, c10::function_ref<void(TaskCounter&)> worker) {
  TaskCounter tasks(task_count);
  parallel_for_ranges(std::min(task_count, count_available_threads()),
                      [&](int64_t /*begin*/, int64_t /*end*/) { worker(tasks); });
}

// Splits [0, size) into chunks of `chunk_size` and calls `function(start, count)` for each, in parallel.
template <class Function>
void parallel_for_chunks(int64_t size, int64_t chunk_size, Function function) {
  parallel_for_ranges(ceil_div(size, chunk_size), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) function(i * chunk_size, std::min(chunk_size, size - i * chunk_size));
  });
}

}  // namespace cxrsev::ops::cpu
