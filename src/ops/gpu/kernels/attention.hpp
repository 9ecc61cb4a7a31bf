// Defines the kernels of softmax attention with a head dimension of 64, in the manner of FlashAttention (Dao 2023).
//
// Each block is one warp group, which keeps one tile of tokens in registers, and streams all other tokens through
// shared memory. The backward pass computes the softmax weights twice: once for the queries' gradient, and once for the
// keys' and values'. No block then adds to the result of another, so the gradients are repeatable bit for bit.
#pragma once

#include "attention_tiles.hpp"

// NOLINTBEGIN(modernize-avoid-c-arrays)
namespace cxrsev::ops::gpu {

constexpr float attention_scale = 0.125F;  // 1 / sqrt(head dimension)
// The kernels use exponentials in base 2.
constexpr float base2_attention_scale = attention_scale * 1.44269504F;  // NOLINT(modernize-use-std-numbers)

// The softmax statistics of one tile of queries.
struct alignas(16) QueryStatistics {
  float logsumexp[tile_size];            // in base 2; the forward kernel writes it
  float output_dot_gradient[tile_size];  // the query gradient kernel writes it
};

// The grid is (tiles of tokens, B * head_count).
template <class Half>
struct AttentionArguments {
  const Half* qkv;              // (B, token_count, 3, head_count, 64)
  Half* output;                 // (B, query_count, head_count, 64)
  QueryStatistics* statistics;  // (B, head_count, tiles of queries)
  const Half* grad_output;
  Half* grad_qkv;
  int head_count;
  int token_count;
  int query_count;

  // Returns this block's head of part `part_index` in a tensor (B, row_count, part_count, head_count, 64).
  template <class T>
  HeadMatrix<T> select_head(T* data, int row_count, int part_count = 1, int part_index = 0) const {
    const int row_stride = part_count * head_count * tile_size;
    const long batch_index = get_block_y() / head_count;
    const int column = (part_index * head_count + get_block_y() % head_count) * tile_size;
    return {data + batch_index * row_count * row_stride + column, row_stride, row_count};
  }
  template <class T>
  HeadMatrix<T> select_queries(T* data) const {
    const HeadMatrix<T> matrix = select_head(data, token_count, 3, 0);
    return {matrix.data, matrix.row_stride, query_count};
  }
  template <class T>
  HeadMatrix<T> select_keys(T* data) const {
    return select_head(data, token_count, 3, 1);
  }
  template <class T>
  HeadMatrix<T> select_values(T* data) const {
    return select_head(data, token_count, 3, 2);
  }
  QueryStatistics& select_statistics(int query_tile) const {
    return statistics[get_block_y() * divide_rounding_up(query_count, tile_size) + query_tile];
  }
};

template <class Half>
struct KeyValueStage {
  SharedTile<Half> keys, values;
};

template <class Half, int stage_count>
auto create_key_value_pipeline(KeyValueStage<Half> (&stages)[stage_count], const AttentionArguments<Half>& arguments) {
  const auto keys = arguments.select_keys(arguments.qkv);
  const auto values = arguments.select_values(arguments.qkv);
  return TilePipeline(stages, arguments.token_count, [keys, values](KeyValueStage<Half>& stage, int key_tile) {
    start_tile_copy(stage.keys, keys, key_tile);
    start_tile_copy(stage.values, values, key_tile);
  });
}

template <class Half>
struct AttentionForwardKernel : KernelTraits {
  static constexpr int max_thread_count = warp_group_size;
  static constexpr int min_resident_block_count = 4;
  using SharedMemory = KeyValueStage<Half>[3];
  AttentionArguments<Half> arguments;

  void run(SharedMemory& stages) const {
    const auto pipeline = create_key_value_pipeline(stages, arguments);
    const int query_tile = get_block_x();
    HalfFragment<Half> queries = load_fragment(arguments.select_queries(arguments.qkv), query_tile);
    FloatFragment output{};
    RowValues maxima{-1e30F, -1e30F};
    RowValues sums{};  // over this thread's columns only
    CXRSEV_UNROLL_BY(1)
    for (int key_tile = 0; key_tile < pipeline.get_tile_count(); ++key_tile) {
      const KeyValueStage<Half>& stage = pipeline.wait_for_tile(key_tile);
      FloatFragment scores;
      start_product<Operand::transposed, Destination::overwrite>(scores, queries, stage.keys);
      pipeline.prefetch_after(key_tile);
      wait_for_product<0>(scores);
      mask_columns(scores, arguments.token_count - key_tile * tile_size, -1e30F);
      RowValues corrections;
      CXRSEV_UNROLL
      for (int row = 0; row < 2; ++row) {
        float maximum = scores.pairs[row][0];
        CXRSEV_UNROLL
        for (int i = row; i < fragment_pair_count; i += 2)
          maximum = fmaxf(maximum, fmaxf(scores.pairs[i][0], scores.pairs[i][1]));
        maximum = fmaxf(maximum, shuffle_xor(maximum, 1));
        maximum = fmaxf(maxima[row], fmaxf(maximum, shuffle_xor(maximum, 2)) * base2_attention_scale);
        corrections[row] = approximate_exp2(maxima[row] - maximum);
        maxima[row] = maximum;
        sums[row] *= corrections[row];
      }
      CXRSEV_UNROLL
      for (int i = 0; i < 2 * fragment_pair_count; ++i) {
        float& score = scores.pairs[i / 2][i % 2];
        score = approximate_exp2(score * base2_attention_scale - maxima[i / 2 % 2]);
        sums[i / 2 % 2] += score;
      }
      scale_rows(output, corrections);
      HalfFragment<Half> weights = round_fragment<Half>(scores);
      start_product<Operand::plain, Destination::accumulate>(output, weights, stage.values);
      wait_for_product<0>(output);
    }

    CXRSEV_UNROLL
    for (int row = 0; row < 2; ++row) {
      sums[row] = sum_over_lanes<4>(sums[row]);
      if (get_fragment_column(0) == 0)
        arguments.select_statistics(query_tile).logsumexp[get_fragment_row(row)] = maxima[row] + log2f(sums[row]);
    }
    scale_rows(output, {1 / sums[0], 1 / sums[1]});
    store_fragment(arguments.select_head(arguments.output, arguments.query_count), query_tile, output);
  }
};

template <class Half>
struct AttentionQueryGradientKernel : KernelTraits {
  static constexpr int max_thread_count = warp_group_size;
  static constexpr int min_resident_block_count = 3;
  using SharedMemory = KeyValueStage<Half>[3];
  AttentionArguments<Half> arguments;

  void run(SharedMemory& stages) const {
    const auto pipeline = create_key_value_pipeline(stages, arguments);
    const int query_tile = get_block_x();
    HalfFragment<Half> queries = load_fragment(arguments.select_queries(arguments.qkv), query_tile);
    HalfFragment<Half> grad_output =
        load_fragment(arguments.select_head(arguments.grad_output, arguments.query_count), query_tile);
    const HalfFragment<Half> output =
        load_fragment(arguments.template select_head<const Half>(arguments.output, arguments.query_count), query_tile);
    RowValues logsumexp{};
    RowValues output_dot_gradient{};
    CXRSEV_UNROLL
    for (int i = 0; i < fragment_pair_count; ++i) {
      const auto output_pair = unpack_pair<Half>(output.pairs[i]);
      const auto gradient_pair = unpack_pair<Half>(grad_output.pairs[i]);
      output_dot_gradient[i % 2] += output_pair[0] * gradient_pair[0] + output_pair[1] * gradient_pair[1];
    }
    CXRSEV_UNROLL
    for (int row = 0; row < 2; ++row) {
      QueryStatistics& statistics = arguments.select_statistics(query_tile);
      logsumexp[row] = statistics.logsumexp[get_fragment_row(row)];
      output_dot_gradient[row] = sum_over_lanes<4>(output_dot_gradient[row]);
      if (get_fragment_column(0) == 0) statistics.output_dot_gradient[get_fragment_row(row)] = output_dot_gradient[row];
    }

    FloatFragment grad_queries{};
    CXRSEV_UNROLL_BY(1)
    for (int key_tile = 0; key_tile < pipeline.get_tile_count(); ++key_tile) {
      const KeyValueStage<Half>& stage = pipeline.wait_for_tile(key_tile);
      FloatFragment scores;
      FloatFragment gradients;
      start_product<Operand::transposed, Destination::overwrite>(scores, queries, stage.keys);
      start_product<Operand::transposed, Destination::overwrite>(gradients, grad_output, stage.values);
      pipeline.prefetch_after(key_tile);
      wait_for_product<1>(scores);
      CXRSEV_UNROLL
      for (int i = 0; i < 2 * fragment_pair_count; ++i) {
        float& score = scores.pairs[i / 2][i % 2];
        score = approximate_exp2(score * base2_attention_scale - logsumexp[i / 2 % 2]);
      }
      wait_for_product<0>(gradients);
      CXRSEV_UNROLL
      for (int i = 0; i < 2 * fragment_pair_count; ++i)
        scores.pairs[i / 2][i % 2] *= gradients.pairs[i / 2][i % 2] - output_dot_gradient[i / 2 % 2];
      mask_columns(scores, arguments.token_count - key_tile * tile_size, 0);
      HalfFragment<Half> grad_scores = round_fragment<Half>(scores);
      start_product<Operand::plain, Destination::accumulate>(grad_queries, grad_scores, stage.keys);
      wait_for_product<0>(grad_queries);
    }
    scale_rows(grad_queries, {attention_scale, attention_scale});
    store_fragment(arguments.select_queries(arguments.grad_qkv), query_tile, grad_queries);
  }
};

// This kernel works on transposed scores: a row is a key, and a column is a query. The queries beyond `query_count`
// need no mask, because their output gradient is zero.
template <class Half>
struct AttentionKeyValueGradientKernel : KernelTraits {
  static constexpr int max_thread_count = warp_group_size;
  static constexpr int min_resident_block_count = 2;
  struct Stage {
    SharedTile<Half> queries, grad_output;
    QueryStatistics statistics;
  };
  using SharedMemory = Stage[3];
  AttentionArguments<Half> arguments;

  void run(SharedMemory& stages) const {
    const int key_tile = get_block_x();
    HalfFragment<Half> keys = load_fragment(arguments.select_keys(arguments.qkv), key_tile);
    HalfFragment<Half> values = load_fragment(arguments.select_values(arguments.qkv), key_tile);
    FloatFragment grad_keys{};
    FloatFragment grad_values{};
    const auto queries = arguments.select_queries(arguments.qkv);
    const auto grad_output = arguments.select_head(arguments.grad_output, arguments.query_count);
    // One warp copies the statistics, 16 bytes in each lane.
    static_assert(sizeof(QueryStatistics) == 16 * warp_size);
    const int offset = 16 * get_thread_index();
    const char* statistics = reinterpret_cast<const char*>(&arguments.select_statistics(0)) + offset;
    const TilePipeline pipeline(stages, arguments.query_count, [&](Stage& stage, int query_tile) {
      start_tile_copy(stage.queries, queries, query_tile);
      start_tile_copy(stage.grad_output, grad_output, query_tile);
      if (get_warp_index() == 0)
        start_copy(reinterpret_cast<char*>(&stage.statistics) + offset,
                   statistics + query_tile * sizeof(QueryStatistics), true);
    });
    CXRSEV_UNROLL_BY(1)
    for (int query_tile = 0; query_tile < pipeline.get_tile_count(); ++query_tile) {
      const Stage& stage = pipeline.wait_for_tile(query_tile);
      FloatFragment scores;
      FloatFragment gradients;
      start_product<Operand::transposed, Destination::overwrite>(scores, keys, stage.queries);
      start_product<Operand::transposed, Destination::overwrite>(gradients, values, stage.grad_output);
      pipeline.prefetch_after(query_tile);
      wait_for_product<1>(scores);
      CXRSEV_UNROLL
      for (int i = 0; i < 2 * fragment_pair_count; ++i) {
        float& score = scores.pairs[i / 2][i % 2];
        score = approximate_exp2(score * base2_attention_scale -
                                 load_floats<2>(stage.statistics.logsumexp + get_fragment_column(i / 2))[i % 2]);
      }
      HalfFragment<Half> weights = round_fragment<Half>(scores);
      start_product<Operand::plain, Destination::accumulate>(grad_values, weights, stage.grad_output);
      wait_for_product<1>(gradients);
      CXRSEV_UNROLL
      for (int i = 0; i < 2 * fragment_pair_count; ++i) {
        scores.pairs[i / 2][i % 2] *=
            gradients.pairs[i / 2][i % 2] -
            load_floats<2>(stage.statistics.output_dot_gradient + get_fragment_column(i / 2))[i % 2];
      }
      HalfFragment<Half> grad_scores = round_fragment<Half>(scores);
      start_product<Operand::plain, Destination::accumulate>(grad_keys, grad_scores, stage.queries);
      wait_for_product<0>(grad_keys);
      wait_for_product<0>(grad_values);
    }
    scale_rows(grad_keys, {attention_scale, attention_scale});
    store_fragment(arguments.select_keys(arguments.grad_qkv), key_tile, grad_keys);
    store_fragment(arguments.select_values(arguments.grad_qkv), key_tile, grad_values);
  }
};

}  // namespace cxrsev::ops::gpu
// NOLINTEND(modernize-avoid-c-arrays)
