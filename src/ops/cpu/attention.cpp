// Implements the attention kernel. It processes one head at a time, in blocks of rows that fit in the cache. As
// in FlashAttention, the backward pass recomputes the scores, so no (T, T) matrix is saved.
#include <ATen/ATen.h>
#include <torch/csrc/autograd/custom_function.h>

#include <cmath>
#include <numbers>

#include "cxrsev/ops/kernel_trace.hpp"
#include "gemm.hpp"
#include "kernels.hpp"

namespace cxrsev::ops::cpu {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

// The sizes of an attention call, and views of one head of its tensors.
struct AttentionLayout {
  int64_t head_count = 0;
  int64_t head_dim = 0;
  int64_t token_count = 0;
  int64_t query_count = 0;

  static AttentionLayout from_qkv(const at::Tensor& qkv, int64_t qkv_head_count, int64_t output_token_count) {
    return {qkv_head_count, qkv.size(2) / 3 / qkv_head_count, qkv.size(1), output_token_count};
  }

  // A short sequence, such as a Swin window, is a single block.
  int64_t get_block_row_count() const { return token_count <= 64 ? 64 : 48; }
  float get_scale() const { return 1 / std::sqrt(static_cast<float>(head_dim)); }
  // The softmax uses exp2, so this scale includes log2(e).
  float get_log2_scale() const { return get_scale() * std::numbers::log2e_v<float>; }

  // Returns one head of `x` (B, T, projection_count * head_count * head_dim) as a (T, head_dim) matrix. `head_index`
  // runs over B * head_count. In qkv, `projection_index` is 0 for q, 1 for k and 2 for v.
  template <class T>
  MatrixView<T> slice_head(const at::Tensor& x, int64_t head_index, int64_t projection_index = 0) const {
    T* batch_entry = static_cast<T*>(x.data_ptr()) + head_index / head_count * x.stride(0);
    return {batch_entry + (projection_index * head_count + head_index % head_count) * head_dim, x.size(1), head_dim,
            x.stride(1)};
  }
};

// Writes exp2(scores * scale - shift) to `weights`, where `shift` is the largest scaled score. Returns the sum of the
// weights, and `shift`. Both arrays must have room for `count` rounded up to a multiple of 16.
template <class T>
CXRSEV_AVX2 std::pair<float, float> compute_unnormalized_softmax(float* scores, T* weights, int64_t count,
                                                                 float scale) {
  const int64_t padded_count = round_up(count, avx512_lane_count);
  std::fill(scores + count, scores + padded_count, -1e30F);
  float max_score = -1e30F;
#pragma omp simd reduction(max : max_score)
  for (int64_t i = 0; i < padded_count; ++i) max_score = scores[i] > max_score ? scores[i] : max_score;
  const float shift = max_score * scale;
  float sum = 0;
#pragma omp simd reduction(+ : sum)
  for (int64_t i = 0; i < padded_count; ++i) {
    const float weight = fast_exp2(scores[i] * scale - shift);
    sum += weight;
    store_from_float(weights[i], weight);
  }
  return {sum, shift};
}

// The bias of the scores, divided by the softmax scale, so that it can be added before they are scaled.
struct AttentionBias {
  at::Tensor values;  // contiguous (slice_count, T, T), or undefined

  // Adds the rows from `first_row` of the slice for `head` to the first `row_count` rows of `scores`.
  void add_to_scores(int64_t head, int64_t first_row, int64_t row_count, const MatrixView<float>& scores) const {
    if (!values.defined()) return;
    const auto rows = MatrixView<float>::from_tensor(values);
    for (int64_t i = 0; i < row_count; ++i) {
      run_vectorized<add_bias<float>>(scores.row_data(i),
                                      rows.row_data(head % values.size(0) * rows.column_count + first_row + i),
                                      scores.row_data(i), rows.column_count);
    }
  }
};

template <class T>
void store_scaled_rows(const MatrixView<float>& source, const MatrixView<T>& destination, float scale) {
  for (int64_t i = 0; i < destination.row_count; ++i)
    run_vectorized<store_scaled<T>>(source.row_data(i), destination.row_data(i), destination.column_count, scale);
}

// Computes the heads that it claims from `heads`. `logsumexp` (B * head_count, padded query count) receives log2 of
// each query's softmax denominator.
template <class Operand>
void attention_forward_kernel(const AttentionLayout& layout, const at::Tensor& qkv, const AttentionBias& bias,
                              const at::Tensor& output, const at::Tensor& logsumexp, TaskCounter& heads) {
  using T = ElementOf<Operand>;
  const int64_t padded_count = round_up(layout.token_count, avx512_lane_count);
  const int64_t block_row_count = layout.get_block_row_count();
  PackedMatrix<Operand> keys_transposed(layout.head_dim, padded_count);
  PackedMatrix<Operand> values(padded_count, layout.head_dim);
  const OwnedMatrix<float> scores(block_row_count, padded_count);
  const OwnedMatrix<T> weights(block_row_count, padded_count);
  const OwnedMatrix<float> weighted_values(block_row_count, layout.head_dim);
  std::vector<float> softmax_sums(block_row_count);

  while (const auto task = heads.claim_task()) {
    const int64_t head = *task;
    keys_transposed.pack_transposed(layout.slice_head<T>(qkv, head, 1));
    values.pack(layout.slice_head<T>(qkv, head, 2));
    const MatrixView<T> queries = layout.slice_head<T>(qkv, head).slice_rows(0, layout.query_count);
    auto* head_logsumexp = logsumexp.mutable_data_ptr<float>() + head * logsumexp.stride(0);
    for (int64_t first_query = 0; first_query < layout.query_count; first_query += block_row_count) {
      const MatrixView<T> query_block = queries.slice_rows(first_query, block_row_count);
      keys_transposed.multiply(query_block, scores);
      bias.add_to_scores(head, first_query, query_block.row_count, scores);
      for (int64_t i = 0; i < query_block.row_count; ++i) {
        const auto [sum, shift] = run_vectorized<compute_unnormalized_softmax<T>>(
            scores.row_data(i), weights.row_data(i), layout.token_count, layout.get_log2_scale());
        softmax_sums[i] = sum;
        head_logsumexp[first_query + i] = shift + std::log2(sum);
      }
      values.multiply(weights.slice_rows(0, query_block.row_count), weighted_values);
      const MatrixView<T> output_block = layout.slice_head<T>(output, head).slice_rows(first_query, block_row_count);
      for (int64_t i = 0; i < query_block.row_count; ++i) {
        run_vectorized<store_scaled<T>>(weighted_values.row_data(i), output_block.row_data(i), layout.head_dim,
                                        1 / softmax_sums[i]);
      }
    }
  }
  PackedMatrix<Operand>::release_thread_state();
}

// Recomputes one key's softmax `weights` for `count` queries, and writes the gradients of its scaled scores.
template <class T>
CXRSEV_AVX2 void compute_score_gradients(const float* scores, const float* logsumexp, const float* weight_gradients,
                                         const float* mean_weight_gradients, T* weights, T* score_gradients,
                                         int64_t count, float scale) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) {
    const float weight = fast_exp2(scores[i] * scale - logsumexp[i]);
    store_from_float(weights[i], weight);
    store_from_float(score_gradients[i], weight * (weight_gradients[i] - mean_weight_gradients[i]));
  }
}

template <class T>
CXRSEV_AVX2 void compute_row_dot_products(const MatrixView<T> left, const MatrixView<T> right, float* dot_products) {
  for (int64_t row = 0; row < left.row_count; ++row) {
    const T* left_row = left.row_data(row);
    const T* right_row = right.row_data(row);
    float sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int64_t i = 0; i < left.column_count; ++i) sum += load_as_float(left_row[i]) * load_as_float(right_row[i]);
    dot_products[row] = sum;
  }
}

struct AttentionBackwardTensors {
  at::Tensor qkv, output, logsumexp, grad_output, grad_qkv;
  AttentionBias transposed_bias;
  at::Tensor grad_transposed_scores;  // fp32 (B * head_count, T, T); defined only with a bias
};

// Holds one thread's buffers for the backward pass. It iterates over blocks of keys, with a row for each key and a
// column for each query. In that orientation, the key and value gradients of a block are complete after one matrix
// product each, and only the query gradients accumulate over blocks.
template <class Operand>
class AttentionBackwardKernel {
  using T = ElementOf<Operand>;
  using Packed = PackedMatrix<Operand>;

 public:
  explicit AttentionBackwardKernel(const AttentionLayout& layout)
      : layout_(layout),
        padded_query_count_(round_up(layout.query_count, avx512_lane_count)),
        block_row_count_(layout.get_block_row_count()),
        queries_(padded_query_count_, layout.head_dim),
        queries_transposed_(layout.head_dim, padded_query_count_),
        grad_output_(padded_query_count_, layout.head_dim),
        grad_output_transposed_(layout.head_dim, padded_query_count_),
        packed_score_gradients_(block_row_count_, padded_query_count_),
        keys_transposed_(layout.head_dim, compute_transposed_width<T>(layout.token_count)),
        weights_(block_row_count_, padded_query_count_),
        score_gradients_(block_row_count_, padded_query_count_),
        scores_(block_row_count_, padded_query_count_),
        weight_gradients_(block_row_count_, padded_query_count_),
        block_result_(block_row_count_, layout.head_dim),
        query_gradients_transposed_(layout.head_dim, padded_query_count_),
        query_gradients_(padded_query_count_, compute_transposed_width<float>(layout.head_dim)),
        grad_output_dot_output_(padded_query_count_) {}

  // Writes one head of `tensors.grad_qkv` and of `tensors.grad_transposed_scores`.
  void compute_head_gradients(int64_t head, const AttentionBackwardTensors& tensors) {
    const MatrixView<T> keys = layout_.slice_head<T>(tensors.qkv, head, 1);
    const MatrixView<T> values = layout_.slice_head<T>(tensors.qkv, head, 2);
    const auto slice_grad_qkv = [&](int64_t projection_index, int64_t first_row, int64_t row_count) {
      return layout_.slice_head<T>(tensors.grad_qkv, head, projection_index).slice_rows(first_row, row_count);
    };
    prepare_head_operands(head, tensors);
    Packed::transpose(keys, keys_transposed_);

    for (int64_t first_key = 0; first_key < layout_.token_count; first_key += block_row_count_) {
      const int64_t key_count = keys.slice_rows(first_key, block_row_count_).row_count;
      queries_transposed_.multiply(keys.slice_rows(first_key, key_count), scores_);
      tensors.transposed_bias.add_to_scores(head, first_key, key_count, scores_);
      grad_output_transposed_.multiply(values.slice_rows(first_key, key_count), weight_gradients_);
      for (int64_t i = 0; i < key_count; ++i) compute_row_gradients(head, first_key, i, tensors);
      grad_output_.multiply(weights_.slice_rows(0, key_count), block_result_);
      store_scaled_rows(block_result_, slice_grad_qkv(2, first_key, key_count), 1);
      queries_.multiply(score_gradients_.slice_rows(0, key_count), block_result_);
      store_scaled_rows(block_result_, slice_grad_qkv(1, first_key, key_count), layout_.get_scale());
      packed_score_gradients_.pack(score_gradients_.slice_rows(0, key_count));
      packed_score_gradients_.multiply(
          keys_transposed_.slice_columns(first_key, round_up(key_count, Packed::left_column_alignment)),
          query_gradients_transposed_, /*accumulate=*/first_key > 0);
    }
    Packed::transpose(query_gradients_transposed_, query_gradients_);
    store_scaled_rows(query_gradients_, slice_grad_qkv(0, 0, layout_.query_count), layout_.get_scale());
  }

 private:
  void prepare_head_operands(int64_t head, const AttentionBackwardTensors& tensors) {
    const MatrixView<T> queries = layout_.slice_head<T>(tensors.qkv, head).slice_rows(0, layout_.query_count);
    const MatrixView<T> grad_output = layout_.slice_head<T>(tensors.grad_output, head);
    queries_.pack(queries);
    queries_transposed_.pack_transposed(queries);
    grad_output_.pack(grad_output);
    grad_output_transposed_.pack_transposed(grad_output);
    run_vectorized<compute_row_dot_products<T>>(layout_.slice_head<T>(tensors.output, head), grad_output,
                                                grad_output_dot_output_.data());
  }

  void compute_row_gradients(int64_t head, int64_t first_key, int64_t row, const AttentionBackwardTensors& tensors) {
    run_vectorized<compute_score_gradients<T>>(
        scores_.row_data(row), tensors.logsumexp.const_data_ptr<float>() + head * padded_query_count_,
        weight_gradients_.row_data(row), grad_output_dot_output_.data(), weights_.row_data(row),
        score_gradients_.row_data(row), padded_query_count_, layout_.get_log2_scale());
    if (!tensors.grad_transposed_scores.defined()) return;
    std::copy_n(score_gradients_.row_data(row), layout_.query_count,
                tensors.grad_transposed_scores.data_ptr<float>() +
                    (head * layout_.token_count + first_key + row) * layout_.query_count);
  }

  AttentionLayout layout_;
  int64_t padded_query_count_;
  int64_t block_row_count_;
  Packed queries_, queries_transposed_, grad_output_, grad_output_transposed_, packed_score_gradients_;
  OwnedMatrix<T> keys_transposed_, weights_, score_gradients_;
  OwnedMatrix<float> scores_, weight_gradients_, block_result_, query_gradients_transposed_, query_gradients_;
  // For each query, this dot product equals the softmax-weighted mean of its weight gradients.
  std::vector<float> grad_output_dot_output_;
};

struct AttentionFunction : torch::autograd::Function<AttentionFunction> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& qkv, const std::optional<at::Tensor>& bias,
                            int64_t head_count, int64_t query_count, at::ScalarType gemm_dtype) {
    KernelTrace::record_call(get_gemm_backend(gemm_dtype), "attention");
    const AttentionLayout layout = AttentionLayout::from_qkv(qkv, head_count, query_count);
    at::Tensor output = at::empty({qkv.size(0), query_count, qkv.size(2) / 3}, qkv.options());
    // The large padding value gives the padded queries no softmax weight in the backward pass.
    const at::Tensor logsumexp = at::full({qkv.size(0) * head_count, round_up(query_count, avx512_lane_count)}, 1e30F);
    const AttentionBias scaled_bias{bias ? (*bias / layout.get_scale()).contiguous() : at::Tensor()};
    parallel_for_workers(qkv.size(0) * head_count, [&](TaskCounter& heads) {
      dispatch_gemm_dtype(gemm_dtype, [&]<class Operand>(Operand) {
        attention_forward_kernel<Operand>(layout, qkv, scaled_bias, output, logsumexp, heads);
      });
    });
    context->save_for_backward({qkv, output, logsumexp, scaled_bias.values});
    context->saved_data["head_count"] = head_count;
    context->saved_data["gemm_dtype"] = gemm_dtype;
    return output;
  }

  static variable_list backward(AutogradContext* context, const variable_list& grad_outputs) {
    const at::ScalarType gemm_dtype = context->saved_data["gemm_dtype"].toScalarType();
    KernelTrace::record_call(get_gemm_backend(gemm_dtype), "attention_backward");
    const variable_list saved_tensors = context->get_saved_variables();
    const at::Tensor& qkv = saved_tensors[0];
    const at::Tensor& bias = saved_tensors[3];
    const AttentionLayout layout =
        AttentionLayout::from_qkv(qkv, context->saved_data["head_count"].toInt(), saved_tensors[1].size(1));
    const int64_t total_head_count = qkv.size(0) * layout.head_count;
    AttentionBackwardTensors tensors{
        .qkv = qkv,
        .output = saved_tensors[1],
        .logsumexp = saved_tensors[2],
        .grad_output = grad_outputs[0].contiguous(),
        .grad_qkv = layout.query_count == layout.token_count ? at::empty_like(qkv) : at::zeros_like(qkv)};
    if (bias.defined()) {
      tensors.transposed_bias = {bias.mT().contiguous()};
      tensors.grad_transposed_scores = at::empty({total_head_count, layout.token_count, layout.token_count});
    }
    parallel_for_workers(total_head_count, [&](TaskCounter& heads) {
      dispatch_gemm_dtype(gemm_dtype, [&]<class Operand>(Operand) {
        AttentionBackwardKernel<Operand> kernel(layout);
        while (const auto head = heads.claim_task()) kernel.compute_head_gradients(*head, tensors);
        PackedMatrix<Operand>::release_thread_state();
      });
    });
    const at::Tensor grad_bias =
        bias.defined() ? tensors.grad_transposed_scores.unflatten(0, {-1, bias.size(0)}).sum(0).mT() : at::Tensor();
    return {tensors.grad_qkv, grad_bias, {}, {}, {}};
  }
};

}  // namespace

at::Tensor attention(const at::Tensor& qkv, const std::optional<at::Tensor>& bias, int64_t head_count,
                     int64_t query_count, at::ScalarType gemm_dtype) {
  return AttentionFunction::apply(qkv.contiguous(), bias, head_count, query_count, gemm_dtype);
}

}  // namespace cxrsev::ops::cpu
