// Implements the AVX2 depthwise convolution kernel. The output, the input gradient and the weight gradient are each a
// per-channel sum of products over a window, so all three share one inner loop. A tap is one position of the
// convolution kernel.
#include <torch/csrc/autograd/custom_function.h>

#include "cxrsev/ops/kernel_trace.hpp"
#include "kernels.hpp"
#include "parallel.hpp"

namespace cxrsev::ops::cpu {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

// The `count` pairs of indices, along one spatial dimension of two feature maps, whose products are summed into one
// value. Pair i is start_indices + i * index_steps.
struct IndexPairRange {
  int64_t count = 0;
  std::array<int64_t, 2> start_indices{};
  std::array<int64_t, 2> index_steps{1, 1};
};

constexpr int64_t ceil_div_clamped(int64_t numerator, int64_t denominator) {
  return numerator <= 0 ? 0 : (numerator + denominator - 1) / denominator;
}

// Returns the (input, tap) pairs that contribute to the output at `output_index`.
IndexPairRange get_output_index_pairs(const ConvDim& dim, int64_t output_index) {
  const int64_t window_start = output_index * dim.stride - dim.padding_before;
  const int64_t tap = std::max<int64_t>(0, -window_start);
  return {.count = std::min(dim.kernel_size, dim.input_size - window_start) - tap,
          .start_indices = {window_start + tap, tap}};
}

// Returns the (output, tap) pairs that contribute to the input gradient at `input_index`.
IndexPairRange get_input_index_pairs(const ConvDim& dim, int64_t input_index) {
  const int64_t padded_index = input_index + dim.padding_before;
  const int64_t output_index = ceil_div_clamped(padded_index - dim.kernel_size + 1, dim.stride);
  return {.count = std::min(dim.output_size, padded_index / dim.stride + 1) - output_index,
          .start_indices = {output_index, padded_index - output_index * dim.stride},
          .index_steps = {1, -dim.stride}};
}

// Returns the (output, input) pairs that contribute to the weight gradient at `tap`, for the outputs in [begin, end).
IndexPairRange get_tap_index_pairs(const ConvDim& dim, int64_t tap, int64_t begin, int64_t end) {
  const int64_t output_index = std::max(begin, ceil_div_clamped(dim.padding_before - tap, dim.stride));
  return {.count = std::min({end, dim.output_size,
                             ceil_div_clamped(dim.input_size + dim.padding_before - tap, dim.stride)}) -
                   output_index,
          .start_indices = {output_index, output_index * dim.stride - dim.padding_before + tap},
          .index_steps = {1, dim.stride}};
}

template <class T>
struct FeatureMapView {
  const T* data;
  int64_t width;
  int64_t channel_count;

  static FeatureMapView from_tensor(const at::Tensor& x) { return {x.const_data_ptr<T>(), x.size(2), x.size(3)}; }
  FeatureMapView slice_from_row(int64_t row) const {
    return {data + row * width * channel_count, width, channel_count};
  }
};

template <int vector_count, class T, class Output>
[[gnu::always_inline]] CXRSEV_AVX2 inline void accumulate_channel_block(
    const FeatureMapView<T>& left, const FeatureMapView<T>& right, const IndexPairRange& row_pairs,
    const IndexPairRange& column_pairs, int64_t channel, const float* initial_values, Output* output) {
  std::array<Vec8f, vector_count> sums;
#pragma GCC unroll 8
  for (int i = 0; i < vector_count; ++i) sums[i] = load_vec8f(initial_values + channel + i * vec8f_lane_count);
  const int64_t channel_count = left.channel_count;
  for (int64_t row = 0; row < row_pairs.count; ++row) {
    int64_t left_offset =
        ((row_pairs.start_indices[0] + row * row_pairs.index_steps[0]) * left.width + column_pairs.start_indices[0]) *
            channel_count +
        channel;
    int64_t right_offset =
        ((row_pairs.start_indices[1] + row * row_pairs.index_steps[1]) * right.width + column_pairs.start_indices[1]) *
            channel_count +
        channel;
    for (int64_t column = 0; column < column_pairs.count; ++column,
                 left_offset += column_pairs.index_steps[0] * channel_count,
                 right_offset += column_pairs.index_steps[1] * channel_count) {
#pragma GCC unroll 8
      for (int i = 0; i < vector_count; ++i)
        sums[i] += load_vec8f(left.data + left_offset + i * vec8f_lane_count) *
                   load_vec8f(right.data + right_offset + i * vec8f_lane_count);
    }
  }
#pragma GCC unroll 8
  for (int i = 0; i < vector_count; ++i) store_vec8f(output + channel + i * vec8f_lane_count, sums[i]);
}

template <class T, class Output>
CXRSEV_AVX2 void accumulate_window_products(const FeatureMapView<T> left, const FeatureMapView<T> right,
                                            const IndexPairRange row_pairs, const IndexPairRange column_pairs,
                                            const float* initial_values, Output* output) {
  int64_t channel = 0;
  for (; channel + 6 * vec8f_lane_count <= left.channel_count; channel += 6 * vec8f_lane_count)
    accumulate_channel_block<6>(left, right, row_pairs, column_pairs, channel, initial_values, output);
  for (; channel < left.channel_count; channel += vec8f_lane_count)
    accumulate_channel_block<1>(left, right, row_pairs, column_pairs, channel, initial_values, output);
}

// Returns a feature map whose height and width are the `size_field` of `geometry`. Each pixel is `initial_values` (C)
// plus the sum of the products of `x` and `taps` (1, kernel_height, kernel_width, C) that `get_index_pairs` selects.
at::Tensor apply_depthwise_filter(const at::Tensor& x, const at::Tensor& taps, const at::Tensor& initial_values,
                                  const ConvGeometry& geometry, int64_t ConvDim::* size_field,
                                  IndexPairRange (*get_index_pairs)(const ConvDim&, int64_t)) {
  const int64_t height = geometry.vertical.*size_field;
  std::vector<IndexPairRange> pairs_by_column(geometry.horizontal.*size_field);
  for (int64_t column = 0; column < std::ssize(pairs_by_column); ++column)
    pairs_by_column[column] = get_index_pairs(geometry.horizontal, column);
  at::Tensor y = at::empty({x.size(0), height, std::ssize(pairs_by_column), x.size(3)}, x.options());
  dispatch_dtype(x.scalar_type(), [&]<class T>(T) {
    const auto images = FeatureMapView<T>::from_tensor(x);
    const auto weights = FeatureMapView<T>::from_tensor(taps);
    const auto* initial_data = initial_values.const_data_ptr<float>();
    T* output_data = y.mutable_data_ptr<T>();
    parallel_for_chunks(x.size(0) * height, 1, [&](int64_t row, int64_t /*count*/) {
      const FeatureMapView<T> image = images.slice_from_row(row / height * x.size(1));
      const IndexPairRange row_pairs = get_index_pairs(geometry.vertical, row % height);
      T* pixel = output_data + row * std::ssize(pairs_by_column) * image.channel_count;
      for (const IndexPairRange& column_pairs : pairs_by_column) {
        accumulate_window_products(image, weights, row_pairs, column_pairs, initial_data, pixel);
        pixel += image.channel_count;
      }
    });
  });
  return y;
}

at::Tensor compute_depthwise_weight_gradient(const at::Tensor& x, const at::Tensor& grad_output,
                                             const ConvGeometry& geometry) {
  const ConvDim& vertical = geometry.vertical;
  const ConvDim& horizontal = geometry.horizontal;
  const int64_t channel_count = x.size(3);
  // A band of `band_row_count` output rows stays in the cache while all taps read it.
  const int64_t band_row_count = 1 + 8192 / (horizontal.output_size * channel_count);
  const at::Tensor sums = at::zeros({x.size(0), vertical.kernel_size, horizontal.kernel_size, channel_count});
  auto* sums_data = sums.mutable_data_ptr<float>();
  dispatch_dtype(x.scalar_type(), [&]<class T>(T) {
    const auto input_view = FeatureMapView<T>::from_tensor(x);
    const auto grad_output_view = FeatureMapView<T>::from_tensor(grad_output);
    parallel_for_chunks(x.size(0) * vertical.kernel_size, 1, [&](int64_t task_index, int64_t /*count*/) {
      const int64_t image_index = task_index / vertical.kernel_size;
      for (int64_t row = 0; row < vertical.output_size; row += band_row_count) {
        for (int64_t tap = 0; tap < horizontal.kernel_size; ++tap) {
          float* sum = sums_data + (task_index * horizontal.kernel_size + tap) * channel_count;
          accumulate_window_products(
              grad_output_view.slice_from_row(image_index * vertical.output_size),
              input_view.slice_from_row(image_index * vertical.input_size),
              get_tap_index_pairs(vertical, task_index % vertical.kernel_size, row, row + band_row_count),
              get_tap_index_pairs(horizontal, tap, 0, horizontal.output_size), sum, sum);
        }
      }
    });
  });
  return sums.sum(0).permute({2, 0, 1}).unsqueeze(1);
}

struct DepthwiseConv2dFunction : torch::autograd::Function<DepthwiseConv2dFunction> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& x, const at::Tensor& weight,
                            const at::Tensor& bias, const ConvGeometry& geometry) {
    KernelTrace::record_call(Backend::avx2, "depthwise_conv2d");
    const at::Tensor taps = weight.permute({1, 2, 3, 0}).contiguous().to(x.scalar_type());
    context->save_for_backward({x, taps});
    geometry.save_to_context(*context);
    return apply_depthwise_filter(x, taps, bias, geometry, &ConvDim::output_size, get_output_index_pairs);
  }

  static variable_list backward(AutogradContext* context, const variable_list& grad_outputs) {
    KernelTrace::record_call(Backend::avx2, "depthwise_conv2d_backward");
    const variable_list saved_tensors = context->get_saved_variables();
    const ConvGeometry geometry = ConvGeometry::load_from_context(*context);
    const at::Tensor grad_output = grad_outputs[0].contiguous();
    return {apply_depthwise_filter(grad_output, saved_tensors[1], at::zeros({grad_output.size(3)}), geometry,
                                   &ConvDim::input_size, get_input_index_pairs),
            compute_depthwise_weight_gradient(saved_tensors[0], grad_output, geometry),
            context->needs_input_grad(2) ? grad_output.sum({0, 1, 2}, /*keepdim=*/false, at::kFloat) : at::Tensor(),
            {}};
  }
};

}  // namespace

at::Tensor depthwise_conv2d(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias,
                            const ConvGeometry& geometry) {
  return DepthwiseConv2dFunction::apply(x.contiguous(), weight, bias.defined() ? bias : at::zeros({x.size(3)}),
                                        geometry);
}

}  // namespace cxrsev::ops::cpu
