#include "operator_fixture.hpp"

namespace cxrsev::ops {
namespace {

struct ConvCase {
  std::array<int64_t, 4> input_shape;        // (B, H, W, C)
  std::array<int64_t, 4> weight_shape;       // (out_channels, C or 1, height, width)
  std::array<int64_t, 4> reference_padding;  // left, right, top, bottom
  int64_t stride = 1;
  Padding padding = Padding::symmetric;
  bool has_bias = false;
};

class Conv2dOp : public OperatorTest {
 protected:
  static void expect_conv_matches_reference(const std::string& kernel_name, const ConvCase& conv,
                                            Backend expected_backend = get_backend()) {
    SCOPED_TRACE(at::IntArrayRef(conv.weight_shape));
    const at::Tensor x = create_input("x", conv.input_shape, 2);
    const at::Tensor weight = create_parameter("weight", conv.weight_shape);
    const at::Tensor bias = conv.has_bias ? create_parameter("bias", {weight.size(0)}) : at::Tensor();
    PackedWeightCache cache;
    const auto run_operator = [&] {
      return ops::conv2d(x, weight, bias, conv.stride, conv.padding, std::nullopt, cache);
    };
    const auto run_reference = [&](const Tensors& inputs) {
      return to_channels_last(at::conv2d(at::constant_pad_nd(to_channels_first(inputs[0]), conv.reference_padding),
                                         inputs[1], conv.has_bias ? inputs[2] : at::Tensor(), conv.stride,
                                         at::IntArrayRef{0},
                                         /*dilation=*/1, /*groups=*/x.size(3) / weight.size(1)));
    };
    expect_matches_reference(expected_backend == Backend::aten ? "conv2d" : kernel_name,
                             conv.has_bias ? Tensors{x, weight, bias} : Tensors{x, weight}, run_operator, run_reference,
                             expected_backend);
  }

  // The Winograd kernel is fp32 only.
  static Backend get_dense_conv_backend() { return get_dtype() == at::kFloat ? get_backend() : Backend::aten; }
};

TEST_P(Conv2dOp, MatchesReferenceForWinogradKernelSizes) {
  for (const auto& [height, width] : {std::pair(3, 3), {5, 5}, {1, 3}, {3, 1}, {1, 7}, {7, 1}}) {
    expect_conv_matches_reference(
        "winograd_conv2d", {{9, 13, 10, 16}, {24, 16, height, width}, {width / 2, width / 2, height / 2, height / 2}},
        get_dense_conv_backend());
  }
}

TEST_P(Conv2dOp, MatchesReferenceWithSeveralTileRangesAndBias) {
  expect_conv_matches_reference("winograd_conv2d",
                                {{3, 75, 66, 64}, {64, 64, 3, 3}, {}, 1, Padding::none, /*has_bias=*/true},
                                get_dense_conv_backend());
}

TEST_P(Conv2dOp, DepthwiseMatchesReference) {
  for (const ConvCase& conv :
       {ConvCase{{2, 30, 5, 56}, {56, 1, 7, 7}, {3, 3, 3, 3}, 1, Padding::symmetric, /*has_bias=*/true},
        ConvCase{{2, 29, 14, 104}, {104, 1, 5, 5}, {2, 2, 2, 2}, 2},
        ConvCase{{2, 9, 8, 8}, {8, 1, 3, 3}, {0, 1, 1, 1}, 2, Padding::same}}) {
    expect_conv_matches_reference("depthwise_conv2d", conv);
  }
}

TEST_P(Conv2dOp, FallsBackOnAtenForOtherShapes) {
  for (const ConvCase& conv :
       {ConvCase{{3, 13, 10, 16}, {23, 16, 1, 1}, {}}, ConvCase{{2, 7, 8, 15}, {8, 15, 1, 1}, {}, 2},
        ConvCase{{2, 9, 8, 3}, {8, 3, 3, 3}, {0, 1, 1, 1}, 2, Padding::same},
        ConvCase{{2, 4, 4, 8}, {6, 8, 4, 4}, {}, 1, Padding::none, /*has_bias=*/true}}) {
    expect_conv_matches_reference("conv2d", conv, Backend::aten);
  }
}

TEST_P(Conv2dOp, WeightUpdateInvalidatesCacheInInference) {
  const at::Tensor x = create_input("x", {2, 12, 12, 8}, 2);
  const at::Tensor weight = create_parameter("weight", {8, 8, 3, 3});
  PackedWeightCache cache;
  const auto run_operator = [&] { return ops::conv2d(x, weight, {}, 1, Padding::symmetric, std::nullopt, cache); };
  const at::NoGradGuard no_grad;
  const KernelTrace trace;
  const at::Tensor original_output = run_operator();
  weight.mul_(2);
  EXPECT_EQ(compute_max_abs_diff(run_operator(), 2 * original_output), 0);
  EXPECT_EQ(trace.has_call(Backend::avx2, "winograd_conv2d"), get_dense_conv_backend() == Backend::avx2);
}

INSTANTIATE_TEST_SUITE_P(Backends, Conv2dOp, list_gemm_backends_and_dtypes(Backend::avx2), format_backend_and_dtype);

// In fp32 and int16, these convolutions are matrix products.
class GemmConvOp : public Conv2dOp {
 protected:
  static Backend get_gemm_backend() { return get_dtype() == at::kFloat ? get_backend() : Backend::aten; }
};

TEST_P(GemmConvOp, PointwiseMatchesReference) {
  for (const ConvCase& conv : {ConvCase{{3, 13, 10, 16}, {24, 16, 1, 1}, {}, 1, Padding::symmetric, /*has_bias=*/true},
                               ConvCase{{2, 7, 8, 16}, {8, 16, 1, 1}, {}, 2}}) {
    expect_conv_matches_reference("linear", conv, get_gemm_backend());
  }
}

TEST_P(GemmConvOp, FusedBatchNormMatchesReference) {
  const at::NoGradGuard no_grad;
  constexpr int64_t channel_count = 392;  // two column tiles
  const BatchNormState state{create_parameter("scale", {channel_count}), create_parameter("bias", {channel_count}),
                             create_parameter("mean", {channel_count}).detach(),
                             create_parameter("variance", {channel_count}) + 1, /*epsilon=*/0.1};
  const auto to_fp64 = [](const at::Tensor& tensor) { return tensor.to(at::kCPU, at::kDouble); };
  for (const ConvCase& conv : {ConvCase{{2, 13, 10, 72}, {channel_count, 72, 1, 1}, {}},
                               ConvCase{{2, 27, 20, 72}, {channel_count, 72, 1, 1}, {}, 2},
                               ConvCase{{3, 19, 22, 56}, {channel_count, 56, 3, 3}, {1, 1, 1, 1}, 2},
                               ConvCase{{2, 9, 8, 8}, {channel_count, 8, 3, 3}, {0, 1, 1, 1}, 2, Padding::same}}) {
    SCOPED_TRACE(at::IntArrayRef(conv.input_shape));
    const at::Tensor x = create_input("x", conv.input_shape, 2);
    const at::Tensor weight = create_parameter("weight", conv.weight_shape);
    const at::Tensor normalized = to_channels_last(
        at::batch_norm(at::conv2d(at::constant_pad_nd(to_channels_first(to_fp64(x)), conv.reference_padding),
                                  to_fp64(weight), {}, conv.stride),
                       to_fp64(state.weight), to_fp64(state.bias), to_fp64(state.running_mean),
                       to_fp64(state.running_var), /*training=*/false,
                       /*momentum=*/0, state.epsilon, /*cudnn_enabled=*/false));
    const at::Tensor residual = create_input("residual", normalized.sizes(), 2);
    PackedWeightCache cache;
    const KernelTrace trace;
    expect_near(conv2d_batch_norm(x, weight, conv.stride, conv.padding, state, std::nullopt, std::nullopt, cache),
                normalized);
    expect_near(conv2d_batch_norm(x, weight, conv.stride, conv.padding, state, Activation::relu, residual, cache),
                (normalized + to_fp64(residual)).relu());
    EXPECT_TRUE(
        trace.has_call(get_gemm_backend(), get_gemm_backend() == Backend::aten ? "conv2d" : "conv2d_batch_norm"));
  }
}

TEST_P(GemmConvOp, InferenceKeepsShortAndWinogradProductsInFp32) {
  const at::NoGradGuard no_grad;
  const at::Tensor x = create_input("x", {8, 16, 16, 64}, 2);
  for (const int64_t kernel_size : {1, 3}) {
    const at::Tensor weight = create_parameter("weight", {16, 64, kernel_size, kernel_size});
    const auto convolve = [&] {
      PackedWeightCache cache;
      return ops::conv2d(x, weight, {}, 1, Padding::symmetric, std::nullopt, cache);
    };
    const at::Tensor output = convolve();
    const Int16GemmGuard fp32_guard(/*enable=*/false);
    EXPECT_TRUE(output.equal(convolve()));
  }
}

INSTANTIATE_TEST_SUITE_P(Backends, GemmConvOp, list_gemm_backends_and_dtypes(), format_backend_and_dtype);

}  // namespace
}  // namespace cxrsev::ops
