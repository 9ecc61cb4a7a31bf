// Runs the GPU kernels on a GPU if there is one, and otherwise runs their source on the emulator.
#include "cxrsev/ops/fused_ops.hpp"

#include "operator_fixture.hpp"

namespace cxrsev::ops {
namespace {

class FusedOp : public OperatorTest {
 protected:
  void SetUp() override {
    if (get_backend() == Backend::cuda) emulation_guard_.emplace();
    if (get_backend() == Backend::aten) setenv("CXRSEV_CUDA_KERNELS", "0", /*replace=*/1);
  }
  void TearDown() override { unsetenv("CXRSEV_CUDA_KERNELS"); }

  // The emulator is too slow for the size that makes a block process many rows.
  static int64_t select_size(int64_t cpu_size, int64_t gpu_size) { return get_device().is_cpu() ? cpu_size : gpu_size; }

 private:
  std::optional<GpuEmulationGuard> emulation_guard_;
};

class FusedKernel : public FusedOp {};

TEST_P(FusedOp, AddLayerNormMatchesReference) {
  for (const auto& [width, branch_tensor_count] : {std::pair{4, 0}, {192, 2}, {1024, 3}}) {
    SCOPED_TRACE(width);
    const int64_t row_count = width == 192 ? select_size(11, 8201) : 5;
    Tensors inputs{create_input("residual", {1, row_count, width}, 1, at::kFloat) + 3,
                   create_parameter("weight", {width}),
                   create_parameter("bias", {width}),
                   create_input("branch", {1, row_count, width}, 1),
                   create_parameter("branch bias", {width}),
                   create_parameter("branch scale", {width})};
    inputs.resize(3 + branch_tensor_count);
    const auto run_operator = [&] {
      Tensors x = inputs;
      x.resize(6);
      const auto [sum, normalized] = add_layer_norm(x[0], {x[3], x[4], x[5]}, x[1], x[2], 1e-2, get_dtype());
      return at::stack({sum - 3, normalized});
    };
    expect_matches_reference("add_layer_norm", inputs, run_operator, [](const Tensors& x) {
      at::Tensor sum = x[0];
      if (x.size() > 3) sum = sum + (x[3] + x[4]) * (x.size() > 5 ? x[5] : at::ones_like(x[4]));
      return at::stack({sum - 3, at::layer_norm(sum, x[1].sizes(), x[1], x[2], 1e-2)});
    });
  }
}

TEST_P(FusedOp, BiasGeluMatchesReference) {
  for (const int64_t width : {8, 1032}) {
    const at::Tensor x = create_input("x", {3, select_size(3, 1001), width}, 12);
    const at::Tensor bias = create_parameter("bias", {width});
    expect_matches_reference(
        "bias_gelu", {x, bias}, [&] { return bias_gelu(x, bias); },
        [](const Tensors& inputs) { return at::gelu(inputs[0] + inputs[1]); });
  }
}

TEST_P(FusedKernel, BiasGeluIsWithinOneRoundingOfErf) {
  const at::Tensor x = at::linspace(-4, 8, 2048).to(get_device(), get_dtype());
  const at::Tensor actual = bias_gelu(x, at::zeros_like(x, at::kFloat)).to(at::kDouble);
  EXPECT_TRUE(actual.allclose(at::gelu(x.to(at::kDouble)), get_dtype() == at::kHalf ? 0x1p-11 : 0x1p-8, 1e-6));
}

TEST_P(FusedOp, LinearMatchesReference) {
  const at::Tensor x = create_input("x", {3, 173, 24}, 1);
  const at::Tensor weight = create_parameter("weight", {72, 24});
  const at::Tensor bias = create_parameter("bias", {72});
  HalfWeightCache cache;
  expect_matches_reference(
      "mixed_precision_linear", {x, weight, bias}, [&] { return mixed_precision_linear(x, weight, bias, &cache); },
      [](const Tensors& inputs) { return at::linear(inputs[0], inputs[1], inputs[2]); });
  expect_matches_reference(
      "mixed_precision_linear", {x, weight}, [&] { return mixed_precision_linear(x, weight, {}, nullptr); },
      [](const Tensors& inputs) { return at::linear(inputs[0], inputs[1]); });
}

at::Tensor compute_reference_attention(const at::Tensor& qkv, int64_t query_count) {
  const auto projections = qkv.unflatten(2, {3, -1, 64}).permute({2, 0, 3, 1, 4}).unbind();
  const at::Tensor weights = (projections[0].narrow(2, 0, query_count).matmul(projections[1].mT()) / 8).softmax(3);
  return weights.matmul(projections[2]).transpose(1, 2).flatten(2);
}

TEST_P(FusedKernel, AttentionMatchesReference) {
  // 197 tokens reuse a pipeline stage.
  const int64_t max_token_count = select_size(get_dtype() == at::kHalf ? 64 : 197, 1025);
  for (const auto& [batch_size, token_count, query_count] :
       {std::array<int64_t, 3>{1, max_token_count, max_token_count}, {2, 65, 1}}) {
    SCOPED_TRACE(token_count);
    const int64_t head_count = batch_size;
    const at::Tensor qkv = create_input("qkv", {batch_size, token_count, 3 * head_count * 64}, 4);
    expect_matches_reference(
        "fused_attention", {qkv}, [&] { return fused_attention(qkv, head_count, query_count, true); },
        [&](const Tensors& inputs) { return compute_reference_attention(inputs[0], query_count); });
  }
}

TEST_P(FusedKernel, AttentionIgnoresPaddingIfAllScoresAreFarBelowZero) {
  // A padding key has a score of 0, whose weight relative to these scores of -200 overflows.
  const at::Tensor offsets = at::tensor({5, -5, 0}).repeat_interleave(64).to(get_device());
  const at::Tensor qkv = create_input("qkv", {1, 3, 192}, 1) + offsets;
  const at::Tensor output = fused_attention(qkv, 1, 3, true);
  expect_near(output, compute_reference_attention(qkv.to(at::kDouble), 3));
  EXPECT_TRUE(torch::autograd::grad({output.sum()}, {qkv})[0].isfinite().all().item<bool>());
}

TEST_P(FusedKernel, NanPropagates) {
  const at::Tensor x = create_input("x", {1, 2, 192}, 1).detach();
  x[0][0][70] = NAN;
  const at::Tensor ones = at::ones({192}, get_device());
  for (const at::Tensor& output : {fused_attention(x, 1, 2, true), bias_gelu(x, ones),
                                   add_layer_norm(x.to(at::kFloat), {}, ones, ones, 1e-6, get_dtype()).normalized})
    EXPECT_TRUE(output.isnan().any().item<bool>());
}

TEST_P(FusedKernel, NondeterministicAttentionMatchesReference) {
  const int64_t token_count = select_size(3, 1025);
  const at::Tensor qkv = create_input("qkv", {2, token_count, 384}, 4);
  expect_near(fused_attention(qkv, 2, token_count, false),
              compute_reference_attention(qkv.to(at::kDouble), token_count));
}

TEST_P(FusedKernel, UnsupportedWidthsFallBackOnAten) {
  const at::Tensor x = create_input("x", {1, 3, 6}, 1);
  const at::Tensor bias = create_parameter("bias", {6});
  const KernelTrace trace;
  bias_gelu(x, bias);
  add_layer_norm(x.to(at::kFloat), {}, bias, bias, 1e-6, get_dtype());
  mixed_precision_linear(x, create_parameter("weight", {6, 6}), bias, nullptr);
  for (const char* name : {"bias_gelu", "add_layer_norm", "mixed_precision_linear"})
    EXPECT_TRUE(trace.has_call(Backend::aten, name)) << name;
  expect_near(fused_attention(x, 1, 3, true), attention(x, 1, 3));
}

TEST_P(FusedOp, AdamMatchesItsDefinitionAndUpdatesTheHalfCopy) {
  for (const bool is_decoupled : {false, true}) {
    // There are more tensors than one launch takes. Their sizes include a partial vector, and several blocks.
    std::array<Tensors, 4> lists;
    for (size_t i = 0; i < lists.size(); ++i) {
      for (int64_t j = 0; j < (is_decoupled ? 66 : 3); ++j) {
        const at::Tensor values = create_seeded_tensor(fmt::format("{} {}", i, j), {j == 1 ? 2052 : j + 3}) + 0.6;
        lists[i].push_back(values.to(get_device()));
      }
    }
    auto& [weights, gradients, first_moments, second_moments] = lists;
    gradients[0] = at::cat({gradients[0], gradients[0]}).narrow(0, 3, 3);  // misaligned
    const at::Tensor weight = at::cat(weights).to(at::kDouble);
    const at::Tensor gradient = at::cat(gradients) + (is_decoupled ? 0 : 0.5) * weight;
    const at::Tensor first_moment = 0.9 * at::cat(first_moments) + 0.1 * gradient;
    const at::Tensor second_moment = 0.999 * at::cat(second_moments) + 0.001 * gradient.square();
    const at::Tensor update = first_moment / (1 - 0.9 * 0.9) / ((second_moment / (1 - 0.999 * 0.999)).sqrt() + 1e-8);

    HalfWeightCache cache;
    const at::Tensor copy = cache.get_or_cast(weights[1], get_dtype());
    const KernelTrace trace;
    const at::ScalarType learning_rate_dtype = get_device().is_cpu() ? at::kDouble : at::kFloat;
    for (const int found_inf : {1, 0}) {
      step_adam({weights, gradients, first_moments, second_moments,
                 at::full({}, 0.1, at::device(get_device()).dtype(learning_rate_dtype)),
                 at::full({}, 2.0, get_device()), at::full({}, 1.0 * found_inf, get_device())},
                {.weight_decay = 0.5, .is_weight_decay_decoupled = is_decoupled}, cache);
    }
    EXPECT_TRUE(trace.has_call(get_backend(), "adam"));
    EXPECT_LT(compute_max_abs_diff(at::cat(weights), weight * (is_decoupled ? 0.95 : 1) - 0.1 * update), 1e-6);
    EXPECT_LT(compute_max_abs_diff(at::cat(first_moments), first_moment), 1e-6);
    EXPECT_LT(compute_max_abs_diff(at::cat(second_moments), second_moment), 1e-6);
    EXPECT_TRUE(copy.equal(weights[1].to(get_dtype())));
  }
}

INSTANTIATE_TEST_SUITE_P(Backends, FusedOp,
                         testing::Values(BackendAndDtype{Backend::cuda, at::kBFloat16},
                                         BackendAndDtype{Backend::cuda, at::kHalf},
                                         BackendAndDtype{Backend::aten, at::kBFloat16}),
                         format_backend_and_dtype);
INSTANTIATE_TEST_SUITE_P(Backends, FusedKernel,
                         testing::Combine(testing::Values(Backend::cuda), testing::Values(at::kBFloat16, at::kHalf)),
                         format_backend_and_dtype);

}  // namespace
}  // namespace cxrsev::ops
