// Caches a weight in the layouts that kernels read, so that it is not repacked in every forward pass.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/grad_mode.h>

#include <any>
#include <cstdint>
#include <map>
#include <string_view>
#include <type_traits>
#include <utility>

namespace cxrsev::ops {

// A layer owns one cache for its weight and passes it to every operator call. The cache has one entry for each layout
// and dtype, and discards all entries when the weight's data pointer or version counter changes, as it does in an
// optimizer step. It is not thread-safe.
class PackedWeightCache {
 public:
  // Returns the entry for `layout`, which must be a string literal, and `dtype`. On a miss, stores `pack()` first.
  template <class Pack>
  std::invoke_result_t<Pack> get_or_pack(const at::Tensor& weight, std::string_view layout, at::ScalarType dtype,
                                         Pack pack) {
    const WeightVersion version{weight.const_data_ptr(), weight._version()};
    if (version != weight_version_) entries_.clear();
    weight_version_ = version;
    std::any& entry = entries_[{layout, dtype}];
    if (!entry.has_value()) entry = pack();
    return std::any_cast<std::invoke_result_t<Pack>>(entry);
  }

  // Like get_or_pack(), but caches only on the CPU and when no gradient of `weight` is needed. Otherwise it calls
  // `pack()` every time, so that the result can be part of the autograd graph or of a CUDA graph.
  template <class Pack>
  at::Tensor get_or_pack_for_inference(const at::Tensor& weight, std::string_view layout, at::ScalarType dtype,
                                       Pack pack) {
    if (weight.is_cpu() && !(at::GradMode::is_enabled() && weight.requires_grad()))
      return get_or_pack(weight, layout, dtype, pack);
    entries_.clear();
    return pack();
  }

 private:
  using WeightVersion = std::pair<const void*, int64_t>;

  WeightVersion weight_version_;
  std::map<std::pair<std::string_view, at::ScalarType>, std::any> entries_;
};

}  // namespace cxrsev::ops
