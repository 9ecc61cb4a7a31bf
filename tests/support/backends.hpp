// Lets a test force the ATen fallback, or skip if this CPU cannot run a kernel.
#pragma once

#include <ATen/Context.h>

#include <optional>
#include <string>

#include "cxrsev/core/text.hpp"
#include "cxrsev/ops/kernel_trace.hpp"

namespace cxrsev {

// Returns the instruction set that the kernels of `backend` need for `dtype` and this CPU lacks, if any. It does not
// use the predicates of src/ops, so a bug that disables a kernel fails the kernel's tests instead of skipping them.
inline std::optional<std::string> find_missing_cpu_feature(ops::Backend backend,
                                                           [[maybe_unused]] at::ScalarType dtype) {
  if (backend != ops::Backend::avx2 && backend != ops::Backend::avx512) return std::nullopt;
#ifdef __x86_64__
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return "AVX2 with FMA";
  if (backend == ops::Backend::avx2) return std::nullopt;
  if (get_environment_variable("ATEN_CPU_CAPABILITY") == "avx2") return "AVX-512, since ATEN_CPU_CAPABILITY is avx2";
  if (!__builtin_cpu_supports("avx512bw") || !__builtin_cpu_supports("avx512dq")) return "AVX-512";
  if (dtype == at::kBFloat16 && !__builtin_cpu_supports("avx512bf16")) return "AVX512_BF16";
  return std::nullopt;
#else
  return "the x86-64 vector instructions";
#endif
}

inline ops::Backend get_widest_cpu_backend() {
  return find_missing_cpu_feature(ops::Backend::avx512, at::kFloat) ? ops::Backend::avx2 : ops::Backend::avx512;
}

// Disables oneDNN, and with it the CPU kernels, for its lifetime.
class AtenFallbackGuard {
 public:
  AtenFallbackGuard() { at::globalContext().setUserEnabledMkldnn(false); }
  ~AtenFallbackGuard() { at::globalContext().setUserEnabledMkldnn(was_enabled_); }
  AtenFallbackGuard(const AtenFallbackGuard&) = delete;
  AtenFallbackGuard& operator=(const AtenFallbackGuard&) = delete;

 private:
  bool was_enabled_ = at::globalContext().userEnabledMkldnn();
};

}  // namespace cxrsev

#define SKIP_WITHOUT_CPU_SUPPORT(backend, dtype)                             \
  if (const auto missing_feature = find_missing_cpu_feature(backend, dtype)) \
  GTEST_SKIP() << "this CPU lacks " << *missing_feature
