// Lists the models that have reference values, and compares a model with timm's values in tests/reference/zoo.json.
#pragma once

#include <algorithm>
#include <iterator>

#include "support/tensors.hpp"

namespace cxrsev {

inline const Strings reference_model_names{"vgg16",        "resnet18",        "resnet50",          "densenet121",
                                           "inception_v3", "efficientnet_b4", "efficientnet_v2_s", "convnext_tiny",
                                           "swin_t",       "vit_ti_16"};

inline const Strings reference_vit_names{"vit_ti_16", "vit_s_16", "vit_b_16", "vit_b_32", "vit_l_16", "vit_l_32"};

// A test instantiation for these models must have a prefix that starts with Slow, which gives it the ctest label
// `slow`.
inline bool is_slow_model(const std::string& name) { return name == "vgg16" || name.starts_with("vit_l_"); }

inline Strings select_fast_models(const Strings& names) {
  Strings fast_names;
  std::ranges::remove_copy_if(names, std::back_inserter(fast_names), is_slow_model);
  return fast_names;
}

inline Strings select_slow_models(const Strings& names) {
  Strings slow_names;
  std::ranges::copy_if(names, std::back_inserter(slow_names), is_slow_model);
  return slow_names;
}

inline std::string get_model_test_name(const testing::TestParamInfo<std::string>& info) { return info.param; }

inline const Json& get_zoo_reference(const std::string& name) {
  static const Json reference = read_json(get_source_path("tests/reference/zoo.json"));
  return reference.at(name);
}

inline std::shared_ptr<Model> create_scaled_model(const std::string& name) {
  auto model = build_model({.name = name, .image_size = get_zoo_reference(name)["image_size"], .output_count = 3});
  for (const auto& [key, tensor] : model->state_dict()) tensor.detach().copy_(create_scaled_weight(key, tensor));
  model->to(get_test_device());
  model->eval();
  return model;
}

// These models need a looser fp32 tolerance. A rounding error that changes the sign of a ReLU input changes the
// gradients of all earlier layers, so timm's own fp32 gradients differ from its fp64 gradients by up to 1.3%.
inline bool has_relu_activations(const std::string& name) {
  return contains({"vgg16", "resnet18", "resnet50", "densenet121", "inception_v3"}, name);
}

// Compares the logits, the gradients and batch norm's running statistics with `expected_by_mode`, in evaluation and
// then in training.
inline void expect_timm_parity(Model& model, const Json& expected_by_mode, at::ScalarType dtype = at::kFloat) {
  model.to(get_test_device(), dtype);
  const bool needs_loose_tolerance = dtype == at::kFloat && has_relu_activations(model.spec().name);
  const auto get_group_name = [](const std::string& name) {
    return name.substr(0, std::min<size_t>(5, name.find('.'))) + " " + name.substr(name.rfind('.') + 1);
  };
  for (const auto& [mode, expected] : expected_by_mode.items()) {
    SCOPED_TRACE(mode);
    model.train(mode == "training");
    // Swin's stochastic depth uses a different random number generator on a GPU.
    if (model.is_training() && model.spec().name == "swin_t" && !get_test_device().is_cpu()) continue;
    model.zero_grad();
    const at::Tensor logits = model.forward(create_seeded_images("images", model.spec().image_size),
                                            {.compute_dtype = dtype, .generator = at::detail::createCPUGenerator(1)});
    EXPECT_LT(compute_max_abs_diff(logits.slice(1, 0, 3), expected["logits"]),
              (needs_loose_tolerance ? 1e-3 : 1e-4) * logits.abs().max().item<double>());
    compute_reference_loss(logits).backward();
    expect_gradients(model, expected["gradients"], needs_loose_tolerance ? 0.04 : 2e-4, get_group_name);

    double buffer_abs_sum = 0;
    for (const at::Tensor& buffer : model.buffers())
      buffer_abs_sum += buffer.to(at::kDouble).abs().sum().item<double>();
    EXPECT_NEAR(buffer_abs_sum, expected["running"].get<double>(), 1e-6 * buffer_abs_sum);
  }
}

}  // namespace cxrsev
