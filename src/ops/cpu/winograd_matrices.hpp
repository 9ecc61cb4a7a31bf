// Defines the Toom-Cook matrices of Winograd's minimal filtering (Lavin and Gray 2016). In one dimension, a tile of
// outputs is transpose(output_matrix) x ((filter_matrix x kernel) * (input_matrix x inputs)), where * is elementwise.
// That takes one multiplication for each input of the tile.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>

namespace cxrsev::ops::cpu {

template <size_t row_count, size_t column_count>
using CoefficientMatrix = std::array<std::array<float, column_count>, row_count>;

template <size_t row_count, size_t column_count>
constexpr CoefficientMatrix<column_count, row_count> transpose_coefficients(
    const CoefficientMatrix<row_count, column_count>& matrix) {
  CoefficientMatrix<column_count, row_count> transposed_matrix{};
  for (size_t i = 0; i < row_count; ++i) {
    for (size_t j = 0; j < column_count; ++j) transposed_matrix[j][i] = matrix[i][j];
  }
  return transposed_matrix;
}

template <size_t kernel_size>
struct WinogradMinimalFilter {
  static constexpr size_t input_size = kernel_size == 1 ? 1 : std::max<size_t>(6, kernel_size + 1);
  static constexpr size_t output_size = input_size - kernel_size + 1;

  // Polynomials are evaluated at infinity and at these points, which give less rounding error than the conventional
  // integer points.
  static constexpr size_t finite_point_count = input_size - 1;
  static constexpr std::array<double, 7> interpolation_points = input_size == 6
                                                                    ? std::array<double, 7>{0, 0.625, -0.625, 1.5, -1.5}
                                                                    : std::array<double, 7>{0, 1, -1, 0.5, -0.5, 2, -2};

  // Returns a matrix whose row i holds the powers of point i. If `is_lagrange_scaled`, the row is divided by the
  // product of the differences between point i and the other points.
  template <size_t column_count>
  static constexpr CoefficientMatrix<input_size, column_count> build_vandermonde_matrix(bool is_lagrange_scaled) {
    CoefficientMatrix<input_size, column_count> matrix{};
    for (size_t row = 0; row < finite_point_count; ++row) {
      double value = 1;
      for (size_t other_row = 0; other_row < finite_point_count && is_lagrange_scaled; ++other_row)
        value /= other_row == row ? 1 : interpolation_points[row] - interpolation_points[other_row];
      for (size_t power = 0; power < column_count; ++power, value *= interpolation_points[row])
        matrix[row][power] = static_cast<float>(value);
    }
    matrix[finite_point_count][column_count - 1] = 1;
    return matrix;
  }

  // Returns a matrix whose row i holds the coefficients of the polynomial whose roots are all finite points but point
  // i.
  static constexpr CoefficientMatrix<input_size, input_size> build_polynomial_matrix() {
    CoefficientMatrix<input_size, input_size> matrix{};
    for (size_t row = 0; row < input_size; ++row) {
      matrix[row][0] = 1;
      for (size_t root = 0; root < finite_point_count; ++root) {
        if (root == row) continue;
        for (size_t power = input_size; power-- > 0;) {
          matrix[row][power] = (power > 0 ? matrix[row][power - 1] : 0) -
                               static_cast<float>(interpolation_points[root]) * matrix[row][power];
        }
      }
    }
    return matrix;
  }
};

template <size_t kernel_size>
constexpr auto winograd_input_matrix = WinogradMinimalFilter<kernel_size>::build_polynomial_matrix();

template <size_t kernel_size>
constexpr auto winograd_filter_matrix =
    WinogradMinimalFilter<kernel_size>::template build_vandermonde_matrix<kernel_size>(/*is_lagrange_scaled=*/true);

// This matrix is stored transposed, so that like the other two it maps pixels to the Winograd domain.
template <size_t kernel_size>
constexpr auto winograd_output_matrix = WinogradMinimalFilter<kernel_size>::template build_vandermonde_matrix<
    WinogradMinimalFilter<kernel_size>::output_size>(
    /*is_lagrange_scaled=*/false);

}  // namespace cxrsev::ops::cpu
