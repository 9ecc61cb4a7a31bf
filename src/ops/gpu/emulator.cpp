#include "emulator.hpp"

#include <c10/util/ScopeExit.h>
#include <ucontext.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <deque>
#include <memory>
#include <span>
#include <vector>

#include "cxrsev/core/error.hpp"
#include "ops/gpu/kernels/types.hpp"

namespace cxrsev::ops::gpu {
namespace {

constexpr size_t async_copy_bytes = 16;
constexpr int nan_byte = 0xff;  // a float of any width whose bytes all have this value is NaN

enum class FiberState { ready, at_shuffle, at_barrier, finished };

struct AsyncCopy {
  void* destination;
  const void* source;  // null for zeros
};

struct Fiber {
  using Stack = std::array<char, 128 * 1024>;

  std::unique_ptr<Stack> stack = std::make_unique_for_overwrite<Stack>();
  ucontext_t context{};
  FiberState state = FiberState::ready;
  // Shuffles alternate between two buffers, so that a lane cannot overwrite a value before the other lanes read it.
  std::array<std::array<char, 64>, 2> shuffle_buffers{};
  size_t shuffle_count = 0;
  std::deque<std::vector<AsyncCopy>> copy_groups;  // the last group is not committed
};

struct EmulatedBlock {
  std::function<void()> run_thread;
  std::vector<Fiber> fibers;
  ucontext_t scheduler_context{};
  int x = 0;
  int y = 0;
  int thread_index = 0;
  bool has_misaligned_access = false;
};

thread_local EmulatedBlock* current_block = nullptr;

Fiber& get_current_fiber() { return current_block->fibers[current_block->thread_index]; }

void suspend_fiber(FiberState state) {
  get_current_fiber().state = state;
  swapcontext(&get_current_fiber().context, &current_block->scheduler_context);
}

void run_fiber() {
  current_block->run_thread();
  get_current_fiber().state = FiberState::finished;
}

// Returns when every lane has finished or has reached a barrier.
void run_warp(EmulatedBlock& block, int first_thread) {
  const std::span lanes = std::span(block.fibers).subspan(first_thread, warp_size);
  while (true) {
    for (int lane = 0; lane < warp_size; ++lane) {
      block.thread_index = first_thread + lane;
      if (lanes[lane].state != FiberState::finished) swapcontext(&block.scheduler_context, &lanes[lane].context);
    }
    const auto lane_count = std::ranges::count(lanes, FiberState::at_shuffle, &Fiber::state);
    if (lane_count == 0) return;
    if (lane_count < warp_size)
      throw Failure("[emulate_kernel] {} lanes of a warp reached a shuffle, expected {}", lane_count, warp_size);
  }
}

void reset_fiber(Fiber& fiber, ucontext_t& scheduler_context) {
  fiber.state = FiberState::ready;
  fiber.shuffle_count = 0;
  fiber.copy_groups.assign(1, {});
  getcontext(&fiber.context);
  fiber.context.uc_stack = {.ss_sp = fiber.stack->data(), .ss_size = fiber.stack->size()};
  fiber.context.uc_link = &scheduler_context;
  makecontext(&fiber.context, run_fiber, 0);
}

void run_block(EmulatedBlock& block) {
  for (Fiber& fiber : block.fibers) reset_fiber(fiber, block.scheduler_context);
  while (std::ranges::count(block.fibers, FiberState::finished, &Fiber::state) < std::ssize(block.fibers)) {
    for (int thread = 0; thread < std::ssize(block.fibers); thread += warp_size) run_warp(block, thread);
  }
  if (block.has_misaligned_access)
    throw Failure("[emulate_kernel] block ({}, {}) accessed a misaligned address", block.x, block.y);
}

}  // namespace

void emulate_kernel(const LaunchShape& shape, size_t shared_memory_bytes,
                    const std::function<void(void*)>& run_thread) {
  // The allocation has the exact size, so that AddressSanitizer detects an access beyond it.
  constexpr std::align_val_t alignment{alignof(SharedTile<uint16_t>)};
  void* shared_memory = operator new(shared_memory_bytes, alignment);
  const auto shared_memory_guard = c10::make_scope_exit([&] { operator delete(shared_memory, alignment); });
  EmulatedBlock block{.run_thread = [&] { run_thread(shared_memory); },
                      .fibers = std::vector<Fiber>(shape.thread_count)};
  current_block = &block;
  const auto block_guard = c10::make_scope_exit([] { current_block = nullptr; });
  for (block.y = 0; block.y < shape.block_count_y; ++block.y) {
    for (block.x = 0; block.x < shape.block_count_x; ++block.x) {
      std::memset(shared_memory, nan_byte, shared_memory_bytes);
      run_block(block);
    }
  }
}

int get_thread_index() { return current_block->thread_index; }
int get_block_size() { return static_cast<int>(current_block->fibers.size()); }
int get_block_x() { return current_block->x; }
int get_block_y() { return current_block->y; }
void synchronize_block() { suspend_fiber(FiberState::at_barrier); }

void exchange_with_lane(void* value, size_t byte_count, int lane_mask) {
  const size_t buffer_index = get_current_fiber().shuffle_count++ % 2;
  std::memcpy(get_current_fiber().shuffle_buffers[buffer_index].data(), value, byte_count);
  suspend_fiber(FiberState::at_shuffle);
  std::memcpy(value, current_block->fibers[get_thread_index() ^ lane_mask].shuffle_buffers[buffer_index].data(),
              byte_count);
}

void check_alignment(const void* address, size_t alignment) {
  if (reinterpret_cast<uintptr_t>(address) % alignment != 0) current_block->has_misaligned_access = true;
}

void start_copy(void* shared_destination, const void* source, bool is_in_bounds) {
  check_alignment(shared_destination, async_copy_bytes);
  check_alignment(source, async_copy_bytes);
  std::memset(shared_destination, nan_byte, async_copy_bytes);
  get_current_fiber().copy_groups.back().push_back({shared_destination, is_in_bounds ? source : nullptr});
}

void commit_copies() { get_current_fiber().copy_groups.emplace_back(); }

void complete_copies(size_t pending_group_count) {
  constexpr std::array<char, async_copy_bytes> zeros{};
  for (auto& groups = get_current_fiber().copy_groups; groups.size() > pending_group_count + 1; groups.pop_front()) {
    for (const auto& [destination, source] : groups.front())
      std::memcpy(destination, source != nullptr ? source : zeros.data(), async_copy_bytes);
  }
}

}  // namespace cxrsev::ops::gpu
