#include "cxrsev/engine/tasks/objective.hpp"

#include <ATen/ATen.h>

namespace cxrsev {

at::Tensor Objective::create_dummy_targets(int64_t image_count) const { return at::arange(image_count) % 2; }

std::unique_ptr<Objective> create_objective(const ModelCard& card, const TrainConfig& config) {
  return get_task(card).create_objective(card, config);
}

}  // namespace cxrsev
