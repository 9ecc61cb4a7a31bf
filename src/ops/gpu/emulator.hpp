// Executes a GPU kernel on the CPU, so that tests and sanitizers can run its source without a GPU.
//
// Each GPU thread is a fiber. Blocks run one after another, and within a block each warp runs until it reaches a
// barrier before the next one starts, so a missing barrier gives a wrong result. Shared memory is initially NaN.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

namespace cxrsev::ops::gpu {

struct LaunchShape {
  int64_t block_count_x = 1;
  int64_t block_count_y = 1;
  int64_t thread_count = 0;  // in each block; a multiple of the warp size
};

// Calls `run_thread(shared_memory)` for each thread of each block. Throws a Failure if a thread makes a misaligned
// access, or if only some lanes of a warp reach a shuffle.
void emulate_kernel(const LaunchShape& shape, size_t shared_memory_bytes, const std::function<void(void*)>& run_thread);

// Only `run_thread` may call the following functions.
int get_thread_index();
int get_block_size();
int get_block_x();
int get_block_y();
void synchronize_block();
// Replaces `value`, which has at most 64 bytes, with that of the lane whose index is this lane's XOR `lane_mask`.
void exchange_with_lane(void* value, size_t byte_count, int lane_mask);
void check_alignment(const void* address, size_t alignment);

// Starts an asynchronous copy of 16 bytes, or of 16 zero bytes unless `is_in_bounds`. The destination is NaN until the
// thread has committed the copy and waited for it.
void start_copy(void* shared_destination, const void* source, bool is_in_bounds);
// Makes one group of the copies that this thread has started since the last call.
void commit_copies();
void complete_copies(size_t pending_group_count);

}  // namespace cxrsev::ops::gpu
