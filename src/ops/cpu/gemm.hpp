// Implements the parallel matrix products of a linear layer, for every operand type of PackedMatrix.
#pragma once

#include <ATen/core/ivalue.h>
#include <c10/util/FunctionRef.h>

#include <optional>
#include <utility>

#include "cxrsev/core/error.hpp"
#include "cxrsev/ops/ops.hpp"
#include "quantized_matrix.hpp"

namespace cxrsev::ops::cpu {

// Calls `function` with a value of the operand type for `gemm_dtype`, which must be fp32, bf16 or int16.
template <class Function>
void dispatch_gemm_dtype(at::ScalarType gemm_dtype, Function function) {
  if (gemm_dtype == at::kShort) {
    function(int16_t{});
  } else {
    dispatch_dtype(gemm_dtype, function);
  }
}

template <class Operand>
using ElementOf = PackedMatrix<Operand>::Element;

constexpr int64_t gemm_tile_row_count = 192;
constexpr int64_t gemm_tile_column_count = 384;

// Receives `count` fp32 results of one row of a product.
using GemmEpilogue = c10::function_ref<void(int64_t row, int64_t first_column, const float* sums, int64_t count)>;

// Computes left x right, which has `column_count` columns, in parallel tiles, and passes each row of each tile to
// `epilogue`. No result depends on the tile size or on the thread.
template <class Left, class Operand>
void tiled_gemm(const Left& left, const PackedMatrix<Operand>& right, int64_t column_count, GemmEpilogue epilogue) {
  using Right = PackedMatrix<Operand>;
  const int64_t tile_width = compute_balanced_tile_size(column_count, gemm_tile_column_count, Right::panel_width);
  const int64_t column_tile_count = ceil_div(column_count, tile_width);
  // The tile height shrinks, to no less than a quarter, until the tile count reaches the next multiple of the thread
  // count.
  const int64_t thread_count = count_available_threads();
  const int64_t min_tile_count = ceil_div(left.row_count, gemm_tile_row_count) * column_tile_count;
  const int64_t tile_height =
      round_up(std::max(ceil_div(left.row_count, ceil_div(round_up(min_tile_count, thread_count), column_tile_count)),
                        std::min(left.row_count, gemm_tile_row_count / 4)),
               Right::left_row_alignment);
  const int64_t row_tile_count = ceil_div(left.row_count, tile_height);
  const int64_t k_block_size = right.get_k_block_size();
  parallel_for_workers(row_tile_count * column_tile_count, [&](TaskCounter& tiles) {
    const OwnedMatrix<float> sums(tile_height, tile_width + avx512_lane_count, /*zero_initialize=*/false);
    while (const auto tile = tiles.claim_task()) {
      const int64_t first_row = *tile % row_tile_count * tile_height;
      const int64_t first_column = *tile / row_tile_count * tile_width;
      const Left left_rows = left.slice_rows(first_row, tile_height);
      const MatrixView<float> product = sums.slice_columns(0, std::min(tile_width, column_count - first_column));
      for (int64_t k = 0; k < left.column_count; k += k_block_size) {
        right.multiply(left_rows.slice_columns(k, k_block_size), product, /*accumulate=*/k > 0, k, first_column);
      }
      for (int64_t i = 0; i < left_rows.row_count; ++i)
        epilogue(first_row + i, first_column, product.row_data(i), product.column_count);
    }
    Right::release_thread_state();
  });
}

template <class Left, class Operand, class Output>
void multiply_into(const Left& left, const PackedMatrix<Operand>& right, const MatrixView<Output>& output) {
  tiled_gemm(left, right, output.column_count, [&](int64_t row, int64_t column, const float* sums, int64_t count) {
    run_vectorized<store_scaled<Output>>(sums, output.row_data(row) + column, count, 1.0F);
  });
}

template <class Operand>
PackedMatrix<Operand> pack_matrix(const MatrixView<ElementOf<Operand>>& source) {
  PackedMatrix<Operand> packed_matrix(source.row_count, source.column_count, /*zero_initialize=*/false);
  // A quantization block must be packed by a single call.
  constexpr bool is_quantized = std::is_same_v<Operand, int16_t>;
  parallel_for_blocks(source, is_quantized ? packed_matrix.get_k_block_size() : 32,
                      is_quantized ? 128 : source.column_count,
                      [&](const auto& block, int64_t row, int64_t column) { packed_matrix.pack(block, row, column); });
  return packed_matrix;
}

template <class Operand>
PackedMatrix<Operand> pack_matrix_transposed(const MatrixView<ElementOf<Operand>>& source) {
  PackedMatrix<Operand> packed_matrix(source.column_count, source.row_count, /*zero_initialize=*/false);
  parallel_for_chunks(source.row_count, 64, [&](int64_t start, int64_t count) {
    packed_matrix.pack_transposed(source.slice_rows(start, count), start);
  });
  return packed_matrix;
}

// The PackedWeightCache entry of a linear layer. An autograd context shares it, so that the backward pass uses the
// weight of the forward pass.
template <class Operand>
struct PackedLinearWeight : torch::CustomClassHolder {
  std::optional<PackedMatrix<Operand>> forward;   // (in_features, out_features)
  std::optional<PackedMatrix<Operand>> backward;  // (out_features, in_features)

  // Returns the entry for `weight`, with `forward` packed, and `backward` too if `needs_input_gradient`. A convolution
  // weight is flattened in the column order of PatchMatrix.
  static c10::intrusive_ptr<PackedLinearWeight> get_or_pack(const at::Tensor& weight, PackedWeightCache& cache,
                                                            bool needs_input_gradient) {
    using T = ElementOf<Operand>;
    const auto entry = cache.get_or_pack(weight, "linear", c10::CppTypeToScalarType<Operand>::value,
                                         [] { return c10::make_intrusive<PackedLinearWeight>(); });
    if (entry->forward && (entry->backward || !needs_input_gradient)) return entry;
    const at::Tensor matrix = weight.dim() == 4 ? to_channels_last(weight).flatten(1) : weight;
    const at::Tensor cast_weight = matrix.to(c10::CppTypeToScalarType<T>::value).contiguous();
    if (!entry->forward) entry->forward = pack_matrix_transposed<Operand>(MatrixView<T>::from_tensor(cast_weight));
    if (needs_input_gradient) entry->backward = pack_matrix<Operand>(MatrixView<T>::from_tensor(cast_weight));
    return entry;
  }

  static const PackedMatrix<Operand>& get_backward_layout(const c10::IValue& saved_entry) {
    const auto entry = c10::static_intrusive_pointer_cast<PackedLinearWeight>(saved_entry.toCapsule());
    const std::optional<PackedMatrix<Operand>>& layout = entry->backward;
    if (!layout) throw Failure("[linear] the forward pass did not pack the weight for an input gradient");
    return *layout;
  }
};

template <class T>
CXRSEV_AVX2 void add_bias(const float* sums, const float* bias, T* destination, int64_t count) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) store_from_float(destination[i], sums[i] + bias[i]);
}

CXRSEV_AVX2 inline void add_bias_and_residual(const float* sums, const float* bias, const float* residual,
                                              float* destination, int64_t count) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) destination[i] = sums[i] + bias[i] + residual[i];
}

// Returns `x` times the forward layout `weight`, plus `bias`, plus `residual` if there is one. The tensors are
// contiguous.
template <class Operand>
at::Tensor compute_linear_output(const at::Tensor& x, const PackedMatrix<Operand>& weight, const at::Tensor& bias,
                                 const std::optional<at::Tensor>& residual) {
  using T = ElementOf<Operand>;
  const int64_t out_features = bias.size(0);
  at::Tensor y = at::empty(replace_last_size(x, out_features), residual ? at::kFloat : x.scalar_type());
  const auto* bias_data = bias.const_data_ptr<float>();
  const auto* residual_data = residual ? residual->const_data_ptr<float>() : nullptr;
  void* output_data = y.data_ptr();
  tiled_gemm(MatrixView<T>::from_tensor(x), weight, out_features,
             [&](int64_t row, int64_t column, const float* sums, int64_t count) {
               const int64_t offset = row * out_features + column;
               if (residual_data != nullptr) {
                 run_vectorized<add_bias_and_residual>(sums, bias_data + column, residual_data + offset,
                                                       static_cast<float*>(output_data) + offset, count);
               } else {
                 run_vectorized<add_bias<T>>(sums, bias_data + column, static_cast<T*>(output_data) + offset, count);
               }
             });
  return y;
}

// Returns `grad_output` times `weight`, the backward layout of a layer with `in_features`.
template <class Operand>
at::Tensor compute_linear_input_gradient(const at::Tensor& grad_output, const PackedMatrix<Operand>& weight,
                                         int64_t in_features) {
  using View = MatrixView<ElementOf<Operand>>;
  at::Tensor grad_input = at::empty(replace_last_size(grad_output, in_features), grad_output.options());
  multiply_into(View::from_tensor(grad_output), weight, View::from_tensor(grad_input));
  return grad_input;
}

// Returns the fp32 gradients of the weight and of the bias. Both arguments are contiguous.
std::pair<at::Tensor, at::Tensor> compute_linear_parameter_gradients(const at::Tensor& x, const at::Tensor& grad_output,
                                                                     at::ScalarType gemm_dtype);

}  // namespace cxrsev::ops::cpu
