// Implements the AVX2 kernel for stride-1 convolution by Winograd's minimal filtering, which needs a quarter of the
// multiplications for a 3 x 3 kernel. Each tile of pixels is transformed to the Winograd domain. A plane is the (tiles,
// channels) matrix of one element of the transformed tiles. Each plane takes one matrix product with the transformed
// filters, and the products are transformed back to pixels. The backward pass applies the transposed transforms in
// reverse order.
#include <ATen/ATen.h>
#include <torch/csrc/autograd/custom_function.h>

#include <algorithm>
#include <array>
#include <map>
#include <vector>

#include "cxrsev/ops/kernel_trace.hpp"
#include "kernels.hpp"
#include "winograd_matrices.hpp"
#include "winograd_planes.hpp"

namespace cxrsev::ops::cpu {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

template <auto matrix, size_t count>
[[gnu::always_inline]] CXRSEV_AVX2 inline Vec8f compute_matrix_row_dot(size_t row,
                                                                       const std::array<Vec8f, count>& values) {
  Vec8f sum = -Vec8f{};  // unlike 0.0 + x, the compiler may fold -0.0 + x to x
#pragma GCC unroll 8
  for (size_t i = 0; i < count; ++i) {
    if (matrix[row][i] != 0) sum += matrix[row][i] * values[i];
  }
  return sum;
}

// Computes vertical_matrix x source x transpose(horizontal_matrix) for each channel. Adds it to `destination` if
// `accumulate`, and overwrites `destination` otherwise. Both hold one pointer for each tile element, in row-major
// order.
template <auto vertical_matrix, auto horizontal_matrix, bool accumulate>
CXRSEV_AVX2 void transform_winograd_tile(float* const* source, float* const* destination, int64_t channel_count) {
  constexpr size_t height = vertical_matrix[0].size();
  constexpr size_t width = horizontal_matrix[0].size();
  for (int64_t c = 0; c < channel_count; c += vec8f_lane_count) {
    std::array<std::array<Vec8f, width>, vertical_matrix.size()> column_transformed_tile;
#pragma GCC unroll 8
    for (size_t j = 0; j < width; ++j) {
      std::array<Vec8f, height> column;
#pragma GCC unroll 8
      for (size_t i = 0; i < height; ++i) column[i] = load_vec8f(source[i * width + j] + c);
#pragma GCC unroll 8
      for (size_t i = 0; i < vertical_matrix.size(); ++i)
        column_transformed_tile[i][j] = compute_matrix_row_dot<vertical_matrix>(i, column);
    }
#pragma GCC unroll 8
    for (size_t i = 0; i < vertical_matrix.size(); ++i) {
#pragma GCC unroll 8
      for (size_t j = 0; j < horizontal_matrix.size(); ++j) {
        float* address = destination[i * horizontal_matrix.size() + j] + c;
        const Vec8f value = compute_matrix_row_dot<horizontal_matrix>(j, column_transformed_tile[i]);
        store_vec8f(address, accumulate ? value + load_vec8f(address) : value);
      }
    }
  }
}

// A range of tile rows, which are numbered consecutively through the images of a batch. Each array is (vertical,
// horizontal).
struct WinogradTileRange {
  std::array<int64_t, 2> tile_stride{1, 1};
  std::array<int64_t, 2> tiles_per_image{1, 1};
  int64_t first_row = 0;
  int64_t row_count = 0;
  std::array<int64_t, 2> padding{};

  int64_t tile_count() const { return row_count * tiles_per_image[1]; }
  WinogradTileRange without_padding() const { return {tile_stride, tiles_per_image, first_row, row_count}; }
};

// The input, filter or output transform, given its matrix for each spatial dimension.
template <auto vertical_matrix, auto horizontal_matrix>
struct WinogradTransform {
  static constexpr int64_t plane_count = vertical_matrix.size() * horizontal_matrix.size();
  static constexpr int64_t tile_height = vertical_matrix[0].size();
  static constexpr int64_t tile_width = horizontal_matrix[0].size();

  // Calls `function(pixels, plane_entries, channel_count)` in parallel for each tile in the rows row_offset + i *
  // row_step of `tiles`. A pixel outside `feature_map` points to a zero-initialized scratch pixel.
  template <class Function>
  static void parallel_for_tiles(const at::Tensor& feature_map, const at::Tensor& planes,
                                 const WinogradTileRange& tiles, int64_t row_offset, int64_t row_step,
                                 Function function) {
    const int64_t map_height = feature_map.size(1);
    const int64_t map_width = feature_map.size(2);
    const int64_t channel_count = feature_map.size(3);
    const int64_t plane_stride = planes.stride(0);
    auto* pixel_data = feature_map.data_ptr<float>();
    auto* plane_data = planes.data_ptr<float>();
    parallel_for_ranges(ceil_div(tiles.row_count - row_offset, row_step), [&](int64_t begin, int64_t end) {
      std::vector<float> scratch_pixel(channel_count);
      std::array<float*, tile_height * tile_width> pixels{};
      std::array<float*, plane_count> plane_entries{};
      for (int64_t row = row_offset + begin * row_step; row < row_offset + end * row_step; row += row_step) {
        const int64_t image_index = (tiles.first_row + row) / tiles.tiles_per_image[0];
        const int64_t top =
            (tiles.first_row + row) % tiles.tiles_per_image[0] * tiles.tile_stride[0] - tiles.padding[0];
        for (int64_t column = 0; column < tiles.tiles_per_image[1]; ++column) {
          const int64_t left = column * tiles.tile_stride[1] - tiles.padding[1];
          float** pixel = pixels.data();
          for (int64_t y = top; y < top + tile_height; ++y) {
            for (int64_t x = left; x < left + tile_width; ++x) {
              const bool is_in_bounds = y >= 0 && y < map_height && x >= 0 && x < map_width;
              *pixel++ = is_in_bounds ? pixel_data + ((image_index * map_height + y) * map_width + x) * channel_count
                                      : scratch_pixel.data();
            }
          }
          for (int64_t i = 0; i < plane_count; ++i)
            plane_entries[i] =
                plane_data + i * plane_stride + (row * tiles.tiles_per_image[1] + column) * channel_count;
          function(pixels.data(), plane_entries.data(), channel_count);
        }
      }
    });
  }

  static at::Tensor transform_to_planes(const at::Tensor& feature_map, const WinogradTileRange& tiles) {
    at::Tensor planes = allocate_winograd_planes(plane_count, tiles.tile_count(), feature_map.size(3));
    parallel_for_tiles(feature_map, planes, tiles, 0, 1,
                       transform_winograd_tile<vertical_matrix, horizontal_matrix, false>);
    return planes;
  }

  // Applies the transposed transform. If `has_overlap`, the tiles are accumulated into `feature_map`, and tile rows
  // that overlap run in separate phases to avoid a data race.
  template <bool has_overlap>
  static void transform_to_pixels(const at::Tensor& planes, const at::Tensor& feature_map,
                                  const WinogradTileRange& tiles) {
    const int64_t phase_count = has_overlap ? round_up(tile_height, tiles.tile_stride[0]) / tiles.tile_stride[0] : 1;
    for (int64_t phase = 0; phase < phase_count; ++phase) {
      parallel_for_tiles(feature_map, planes, tiles, phase, phase_count,
                         [](float* const* pixels, float* const* plane_entries, int64_t channel_count) {
                           transform_winograd_tile<transpose_coefficients(vertical_matrix),
                                                   transpose_coefficients(horizontal_matrix), has_overlap>(
                               plane_entries, pixels, channel_count);
                         });
    }
  }
};

template <size_t kernel_height, size_t kernel_width>
struct WinogradConv2dFunction : torch::autograd::Function<WinogradConv2dFunction<kernel_height, kernel_width>> {
  using InputTransform = WinogradTransform<winograd_input_matrix<kernel_height>, winograd_input_matrix<kernel_width>>;
  using FilterTransform =
      WinogradTransform<winograd_filter_matrix<kernel_height>, winograd_filter_matrix<kernel_width>>;
  using OutputTransform =
      WinogradTransform<winograd_output_matrix<kernel_height>, winograd_output_matrix<kernel_width>>;

  // Splits the tiles into ranges that are small enough for their planes to stay in the cache, and large enough for an
  // efficient matrix product.
  static std::vector<WinogradTileRange> partition_tiles(int64_t batch_size, const ConvGeometry& geometry,
                                                        const at::Tensor& filters) {
    WinogradTileRange tiles{.tile_stride = {OutputTransform::tile_height, OutputTransform::tile_width},
                            .tiles_per_image = {round_up(geometry.vertical.output_size, OutputTransform::tile_height) /
                                                    OutputTransform::tile_height,
                                                round_up(geometry.horizontal.output_size, OutputTransform::tile_width) /
                                                    OutputTransform::tile_width},
                            .padding = {geometry.vertical.padding_before, geometry.horizontal.padding_before}};
    const int64_t min_tile_count =
        std::max<int64_t>(384, 1'000'000 / (InputTransform::plane_count * (filters.size(1) + filters.size(2))));
    const int64_t total_row_count = batch_size * tiles.tiles_per_image[0];
    std::vector<WinogradTileRange> ranges(
        std::clamp<int64_t>(total_row_count * tiles.tiles_per_image[1] / min_tile_count, 1, total_row_count));
    for (int64_t i = 0; i < std::ssize(ranges); ++i) {
      tiles.first_row = i * total_row_count / std::ssize(ranges);
      tiles.row_count = (i + 1) * total_row_count / std::ssize(ranges) - tiles.first_row;
      ranges[i] = tiles;
    }
    return ranges;
  }

  static at::Tensor convolve(const at::Tensor& x, const at::Tensor& weight, const ConvGeometry& geometry,
                             PackedWeightCache& cache) {
    // The kernel of each output channel is transformed as a feature map of one tile.
    const at::Tensor filters = cache.get_or_pack_for_inference(weight, "winograd", at::kFloat, [&] {
      return FilterTransform::transform_to_planes(to_channels_last(weight.detach()).contiguous(),
                                                  {.row_count = weight.size(0)});
    });
    // The output transform amplifies the rounding error of int16, so inference keeps fp32. Training quantizes the
    // filters in every step, which below `min_int16_tile_count` tiles costs more time than it saves.
    constexpr int64_t min_int16_tile_count = 96;
    const bool use_int16 = select_gemm_dtype(x, {}) == at::kShort && at::GradMode::is_enabled() &&
                           partition_tiles(x.size(0), geometry, filters).front().tile_count() >= min_int16_tile_count;
    return WinogradConv2dFunction::apply(x, weight, filters, geometry, use_int16);
  }

  // `filters` is the transformed weight: (plane_count, out_channels, in_channels). The weight itself is passed only so
  // that it receives the gradient.
  static at::Tensor forward(AutogradContext* context, const at::Tensor& x, const at::Tensor& /*weight*/,
                            const at::Tensor& filters, const ConvGeometry& geometry, bool use_int16) {
    KernelTrace::record_call(Backend::avx2, "winograd_conv2d");
    const PlaneOperand transposed_filters(filters.mT(), use_int16);
    at::Tensor y =
        at::empty({x.size(0), geometry.vertical.output_size, geometry.horizontal.output_size, filters.size(1)});
    for (const WinogradTileRange& tiles : partition_tiles(x.size(0), geometry, filters)) {
      OutputTransform::template transform_to_pixels<false>(
          transposed_filters.multiply(InputTransform::transform_to_planes(x, tiles)), y, tiles.without_padding());
    }
    context->save_for_backward({x, filters});
    context->saved_data["use_int16"] = use_int16;
    geometry.save_to_context(*context);
    return y;
  }

  static variable_list backward(AutogradContext* context, const variable_list& grad_outputs) {
    KernelTrace::record_call(Backend::avx2, "winograd_conv2d_backward");
    const variable_list saved_tensors = context->get_saved_variables();
    const at::Tensor& x = saved_tensors[0];
    const at::Tensor& filters = saved_tensors[1];
    const at::Tensor grad_output = grad_outputs[0].contiguous();
    const at::Tensor grad_input = at::zeros_like(x);
    const bool use_int16 = context->saved_data["use_int16"].toBool();
    const PlaneOperand filter_operand(filters, use_int16);
    at::Tensor grad_filters;
    for (const WinogradTileRange& tiles :
         partition_tiles(x.size(0), ConvGeometry::load_from_context(*context), filters)) {
      const at::Tensor grad_products = OutputTransform::transform_to_planes(grad_output, tiles.without_padding());
      InputTransform::template transform_to_pixels<true>(filter_operand.multiply(grad_products), grad_input, tiles);
      grad_filters = PlaneOperand(InputTransform::transform_to_planes(x, tiles), use_int16)
                         .multiply(grad_products.mT(), grad_filters);
    }
    const at::Tensor grad_weight = at::empty({filters.size(1), kernel_height, kernel_width, filters.size(2)});
    FilterTransform::template transform_to_pixels<false>(grad_filters, grad_weight, {.row_count = filters.size(1)});
    return {grad_input, to_channels_first(grad_weight), {}, {}, {}};
  }
};

using WinogradEntryPoint = decltype(&WinogradConv2dFunction<3, 3>::convolve);

const std::map<std::array<int64_t, 2>, WinogradEntryPoint> winograd_conv_by_kernel_size{
    {{3, 3}, WinogradConv2dFunction<3, 3>::convolve}, {{5, 5}, WinogradConv2dFunction<5, 5>::convolve},
    {{1, 3}, WinogradConv2dFunction<1, 3>::convolve}, {{3, 1}, WinogradConv2dFunction<3, 1>::convolve},
    {{1, 7}, WinogradConv2dFunction<1, 7>::convolve}, {{7, 1}, WinogradConv2dFunction<7, 1>::convolve}};

}  // namespace

bool should_use_winograd(const at::Tensor& x, const at::Tensor& weight, const ConvGeometry& geometry) {
  const auto& [vertical, horizontal] = geometry;
  // Below 128 output pixels, reading the larger transformed filters costs more than the saved multiplications.
  const bool has_enough_pixels = x.size(0) * vertical.output_size * horizontal.output_size >= 128;
  return has_enough_pixels && x.scalar_type() == at::kFloat && vertical.stride == 1 &&
         weight.size(0) % vec8f_lane_count == 0 &&
         winograd_conv_by_kernel_size.contains({vertical.kernel_size, horizontal.kernel_size});
}

at::Tensor winograd_conv2d(const at::Tensor& x, const at::Tensor& weight, const ConvGeometry& geometry,
                           PackedWeightCache& cache) {
  return winograd_conv_by_kernel_size.at({geometry.vertical.kernel_size, geometry.horizontal.kernel_size})(
      x.contiguous(), weight, geometry, cache);
}

}  // namespace cxrsev::ops::cpu
