// Records which backend executed each operator, so that a test can prove that it ran a kernel and not the fallback.
#pragma once

#include <atomic>
#include <mutex>
#include <set>
#include <string_view>
#include <utility>

namespace cxrsev::ops {

enum class Backend { aten, avx2, avx512, cuda };

// Collects the kernel calls of all threads, including autograd's, from its construction to its destruction. At most one
// trace may exist at a time, and it must outlive the operator calls that it observes. A kernel records its own name
// ("linear") and, in the backward pass, that name plus "_backward". An ATen fallback records the forward pass only.
class KernelTrace {
 public:
  KernelTrace() { active_trace = this; }
  ~KernelTrace() { active_trace = nullptr; }
  KernelTrace(const KernelTrace&) = delete;
  KernelTrace& operator=(const KernelTrace&) = delete;

  // `kernel_name` must be a string literal. With no active trace, this costs one atomic load.
  static void record_call(Backend backend, std::string_view kernel_name) {
    if (KernelTrace* trace = active_trace) {
      const std::scoped_lock lock(trace->mutex_);
      trace->calls_.emplace(backend, kernel_name);
    }
  }

  bool has_call(Backend backend, std::string_view kernel_name) const {
    const std::scoped_lock lock(mutex_);
    return calls_.contains({backend, kernel_name});
  }

 private:
  static inline std::atomic<KernelTrace*> active_trace = nullptr;
  mutable std::mutex mutex_;
  std::set<std::pair<Backend, std::string_view>> calls_;
};

}  // namespace cxrsev::ops
