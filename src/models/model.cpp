#include "cxrsev/models/model.hpp"

#include <fmt/ranges.h>

#include "cxrsev/core/error.hpp"

namespace cxrsev {

FlopCounts Model::count_flops() {
  const at::NoGradGuard no_grad;
  const bool was_training = is_training();
  const FlopCounter counter;
  eval();
  forward(at::zeros({1, 1, spec_.image_size, spec_.image_size}), {});
  train(was_training);
  return counter.counts();
}

TensorMap Model::state_dict() const {
  TensorMap tensors;
  for (const auto& item : named_parameters()) tensors[item.key()] = item.value();
  for (const auto& item : named_buffers()) tensors[item.key()] = item.value();
  return tensors;
}

int64_t Model::count_parameters() const {
  int64_t count = 0;
  for (const at::Tensor& parameter : parameters()) count += parameter.numel();
  return count;
}

void load_state_dict(const TensorMap& source, const TensorMap& target, const std::string& source_name) {
  std::map<std::string, Strings> mismatches_by_kind;
  for (const auto& [name, tensor] : target) {
    const auto source_entry = source.find(name);
    if (source_entry == source.end()) {
      mismatches_by_kind["missing"].push_back(name);
    } else if (source_entry->second.sizes() != tensor.sizes()) {
      mismatches_by_kind["wrong shape"].push_back(
          fmt::format("{} is {}, expected {}", name, source_entry->second.sizes().vec(), tensor.sizes().vec()));
    }
  }
  for (const auto& [name, tensor] : source) {
    if (!target.contains(name)) mismatches_by_kind["unexpected"].push_back(name);
  }
  if (!mismatches_by_kind.empty()) {
    std::string details;
    for (const auto& [mismatch_kind, names] : mismatches_by_kind)
      details += fmt::format("\n  {}: {}", mismatch_kind, join_truncated(names));
    throw InputError("{} is incompatible with the model:{}", source_name, details);
  }
  // set_data() adopts the source's storage, which avoids the page faults of copying into newly allocated memory.
  for (const auto& [name, tensor] : target) {
    const auto memory_format = tensor.is_contiguous() ? at::MemoryFormat::Contiguous : at::MemoryFormat::ChannelsLast;
    tensor.set_data(source.at(name).to(tensor.options()).contiguous(memory_format));
  }
}

}  // namespace cxrsev
