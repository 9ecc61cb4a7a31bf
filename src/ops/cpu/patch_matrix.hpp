// Defines the left operand of a convolution that is computed as a matrix product (an implicit im2col).
#pragma once

#include <algorithm>
#include <vector>

#include "matrix_view.hpp"
#include "ops/conv_geometry.hpp"

namespace cxrsev::ops::cpu {

// A slice of the matrix that has a row for each output pixel, and a column for each (kernel row, kernel column,
// channel). Only the slice that is being multiplied is ever stored.
struct PatchMatrix {
  float* feature_map = nullptr;
  int64_t channel_count = 0;
  ConvGeometry geometry;
  int64_t row_count = 0;
  int64_t column_count = 0;
  int64_t first_row = 0;
  int64_t first_column = 0;

  // `x` is a contiguous fp32 feature map.
  static PatchMatrix from_tensor(const at::Tensor& x, const ConvGeometry& geometry) {
    const auto& [vertical, horizontal] = geometry;
    return {x.data_ptr<float>(), x.size(3), geometry, x.size(0) * vertical.output_size * horizontal.output_size,
            vertical.kernel_size * horizontal.kernel_size * x.size(3)};
  }

  PatchMatrix slice_rows(int64_t start, int64_t count) const {
    return {feature_map,  channel_count,     geometry,    std::min(count, row_count - start),
            column_count, first_row + start, first_column};
  }
  PatchMatrix slice_columns(int64_t start, int64_t count) const {
    return {feature_map, channel_count,       geometry, row_count, std::min(count, column_count - start),
            first_row,   first_column + start};
  }

  // Returns the values of this slice, which are valid until this thread's next call. The conversion is implicit so that
  // PackedMatrix::multiply() accepts a slice.
  operator MatrixView<float>() const {  // NOLINT(google-explicit-constructor)
    if (geometry.vertical.kernel_size * geometry.horizontal.kernel_size * geometry.vertical.stride == 1)
      return {feature_map + first_row * channel_count + first_column, row_count, column_count, channel_count};
    thread_local std::vector<float> buffer;
    buffer.resize(std::max<size_t>(buffer.size(), row_count * column_count));
    const MatrixView<float> values{buffer.data(), row_count, column_count, column_count};
    for (int64_t column = 0; column < column_count;) {
      const int64_t channel = (first_column + column) % channel_count;
      const MatrixView<float> tap_values = values.slice_columns(column, channel_count - channel);
      copy_tap((first_column + column) / channel_count, channel, tap_values);
      column += tap_values.column_count;
    }
    return values;
  }

 private:
  // Copies the channels from `first_channel` of the input pixel that each row has at kernel position `tap`.
  void copy_tap(int64_t tap, int64_t first_channel, const MatrixView<float>& destination) const {
    const auto& [vertical, horizontal] = geometry;
    for (int64_t row = 0; row < row_count;) {
      const int64_t output_row = (first_row + row) / horizontal.output_size;
      const int64_t output_column = (first_row + row) % horizontal.output_size;
      const int64_t y =
          output_row % vertical.output_size * vertical.stride - vertical.padding_before + tap / horizontal.kernel_size;
      const int64_t first_pixel = (output_row / vertical.output_size * vertical.input_size + y) * horizontal.input_size;
      int64_t x = output_column * horizontal.stride - horizontal.padding_before + tap % horizontal.kernel_size;
      for (const int64_t end_row = std::min(row_count, row + horizontal.output_size - output_column); row < end_row;
           ++row, x += horizontal.stride) {
        if (y >= 0 && y < vertical.input_size && x >= 0 && x < horizontal.input_size) {
          std::copy_n(feature_map + (first_pixel + x) * channel_count + first_channel, destination.column_count,
                      destination.row_data(row));
        } else {
          std::fill_n(destination.row_data(row), destination.column_count, 0.0F);
        }
      }
    }
  }
};

}  // namespace cxrsev::ops::cpu
