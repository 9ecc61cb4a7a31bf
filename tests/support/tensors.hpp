// Recreates the seeded models and inputs from which tests/reference/vit.json and zoo.json were computed.
#pragma once

#include <ATen/ATen.h>

#include <nlohmann/json.hpp>

#include "cxrsev/core/json.hpp"
#include "cxrsev/models/model.hpp"
#include "support/files.hpp"
#include "support/seeded_tensors.hpp"

namespace cxrsev {

inline const Json& get_vit_reference() {
  static const Json reference = read_json(get_source_path("tests/reference/vit.json"));
  return reference;
}

inline at::Tensor create_seeded_weight(const std::string& name, at::IntArrayRef shape) {
  return 0.1 * create_seeded_tensor(name, shape) + (shape.size() == 1 && name.ends_with("weight") ? 1 : 0);
}

// Returns a weight shaped as `parameter`, scaled to preserve the activations' magnitude through many layers. It must
// match scripts/reference/zoo.py.
inline at::Tensor create_scaled_weight(const std::string& name, const at::Tensor& parameter) {
  if (parameter.dim() == 0) return at::zeros_like(parameter);
  if (parameter.dim() > 1) return create_seeded_tensor(name, parameter.sizes()) * 4 / std::sqrt(parameter[0].numel());
  return create_seeded_weight(name, parameter.sizes()) + (name.ends_with("running_var") ? 1 : 0);
}

inline at::Tensor create_seeded_images(const std::string& name, int64_t image_size) {
  return (create_seeded_tensor(name, {2, 1, image_size, image_size}) + 0.5).to(get_test_device());
}

inline at::Tensor compute_reference_loss(const at::Tensor& logits) {
  return at::cross_entropy_loss(logits, at::tensor({0L, 2L}).to(get_test_device()));
}

// Returns the weights of `depth` blocks. `shapes` maps tensor names, in which N stands for the block index, to shapes.
inline TensorMap create_seeded_checkpoint(const Json& shapes, int depth = 12) {
  TensorMap tensors;
  for (const auto& [pattern, shape] : shapes.items()) {
    for (int block = 0; block < depth; ++block) {
      const std::string name = join(split_text(pattern, 'N'), std::to_string(block));
      tensors[name] = create_seeded_weight(name, shape.get<std::vector<int64_t>>());
    }
  }
  return tensors;
}

inline std::shared_ptr<Model> create_seeded_model(const std::string& name) {
  auto model = build_model({.name = name, .image_size = 64, .output_count = 3});
  for (const auto& [key, tensor] : model->state_dict())
    tensor.detach().copy_(create_seeded_weight(key, tensor.sizes()));
  model->to(get_test_device());
  return model;
}

inline double compute_max_abs_diff(const at::Tensor& actual, const Json& expected) {
  return compute_max_abs_diff(actual, at::tensor(expected.get<std::vector<double>>()));
}

// Groups the parameters by `get_group_name`, and compares two values of each group with `expected`: the norm of its
// gradients, and their dot product with a seeded random tensor. Skips parameters whose group name is empty.
inline void expect_gradients(const Model& model, const Json& expected, double tolerance,
                             const std::function<std::string(const std::string&)>& get_group_name) {
  std::map<std::string, std::array<double, 2>> sums;
  for (const auto& item : model.named_parameters()) {
    if (get_group_name(item.key()).empty()) continue;
    const at::Tensor gradient = item.value().grad().cpu().to(at::kDouble);
    auto& [sum_of_squares, dot_product] = sums[get_group_name(item.key())];
    sum_of_squares += gradient.square().sum().item<double>();
    dot_product += (gradient * create_seeded_tensor("probe " + item.key(), gradient.sizes())).sum().item<double>();
  }
  EXPECT_EQ(sums.size(), expected.size());
  for (const auto& [group_name, expected_values] : expected.items()) {
    const double expected_norm = expected_values[0];
    EXPECT_NEAR(std::sqrt(sums[group_name][0]), expected_norm, tolerance * expected_norm) << group_name;
    EXPECT_NEAR(sums[group_name][1], expected_values[1].get<double>(), tolerance * expected_norm) << group_name;
  }
}

}  // namespace cxrsev
