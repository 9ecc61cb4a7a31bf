// Moves the tiles of the attention kernels between global memory, shared memory and registers.
#pragma once

#include "common.hpp"

// NOLINTBEGIN(modernize-avoid-c-arrays)
namespace cxrsev::ops::gpu {

// The (row_count, tile_size) matrix of one attention head in global memory.
template <class T>
struct HeadMatrix {
  T* data;
  int row_stride;
  int row_count;
};

// A thread holds two rows of a fragment, and pair `i` is in its row `i % 2`.
using RowValues = Vector<float, 2>;

inline int get_fragment_row(int pair_index) {
  return get_thread_index() / warp_size * 16 + get_thread_index() % warp_size / 4 + pair_index % 2 * 8;
}

inline int get_fragment_column(int pair_index) { return pair_index / 2 * 8 + get_thread_index() % 4 * 2; }

// Calls `visit(pair_index, address)` for each of this thread's pairs in tile `tile_index` that is inside `matrix`.
template <class T, class Visit>
void visit_fragment_pairs(const HeadMatrix<T>& matrix, int tile_index, Visit visit) {
  CXRSEV_UNROLL
  for (int first_pair = 0; first_pair < 2; ++first_pair) {
    const int row = tile_index * tile_size + get_fragment_row(first_pair);
    if (row >= matrix.row_count) continue;
    T* address = matrix.data + (row * matrix.row_stride + get_fragment_column(0));
    CXRSEV_UNROLL
    for (int i = first_pair; i < fragment_pair_count; i += 2) visit(i, address + i / 2 * 8);
  }
}

// Rows beyond the end of `matrix` are zero.
template <class Half>
HalfFragment<Half> load_fragment(const HeadMatrix<const Half>& matrix, int tile_index) {
  HalfFragment<Half> fragment{};
  visit_fragment_pairs(matrix, tile_index,
                       [&](int i, const Half* address) { fragment.pairs[i] = load_aligned<unsigned>(address); });
  return fragment;
}

template <class Half>
HalfFragment<Half> round_fragment(const FloatFragment& fragment) {
  HalfFragment<Half> rounded;
  CXRSEV_UNROLL
  for (int i = 0; i < fragment_pair_count; ++i)
    rounded.pairs[i] = pack_pair<Half>(fragment.pairs[i][0], fragment.pairs[i][1]);
  return rounded;
}

inline void scale_rows(FloatFragment& fragment, const RowValues& factors) {
  CXRSEV_UNROLL
  for (int i = 0; i < 2 * fragment_pair_count; ++i) fragment.pairs[i / 2][i % 2] *= factors[i / 2 % 2];
}

template <class Half>
void store_fragment(const HeadMatrix<Half>& matrix, int tile_index, const FloatFragment& fragment) {
  const HalfFragment<Half> rounded = round_fragment<Half>(fragment);
  visit_fragment_pairs(matrix, tile_index, [&](int i, Half* address) { store_aligned(address, rounded.pairs[i]); });
}

// Sets the columns from `column_count` on to `value`.
inline void mask_columns(FloatFragment& fragment, int column_count, float value) {
  if (column_count >= tile_size) return;
  CXRSEV_UNROLL
  for (int i = 0; i < 2 * fragment_pair_count; ++i) {
    if (get_fragment_column(i / 2) + i % 2 >= column_count) fragment.pairs[i / 2][i % 2] = value;
  }
}

// Every thread of the block copies a part of the tile. Rows beyond the end of `matrix` are zero.
template <class Half>
void start_tile_copy(SharedTile<Half>& tile, const HeadMatrix<const Half>& matrix, int tile_index) {
  constexpr int rows_per_pass = warp_group_size / 8;
  const int thread_row = get_thread_index() / 8;
  const int column = get_thread_index() % 8 * 8;
  const int row = tile_index * tile_size + thread_row;
  const Half* source = matrix.data + (row * matrix.row_stride + column);
  CXRSEV_UNROLL
  for (int i = 0; i < tile_size; i += rows_per_pass, source += rows_per_pass * matrix.row_stride)
    start_copy(tile.values + i * tile_size + get_swizzled_offset(thread_row, column), source,
               i < matrix.row_count - row);
}

// Streams the tiles of `row_count` rows through the stages in shared memory. `start_copies(stage, tile_index)` fills a
// stage. For each tile in order, every thread calls wait_for_tile() and then prefetch_after(), ideally while a product
// is in flight.
template <class Stage, int stage_count, class StartCopies>
class TilePipeline {
 public:
  TilePipeline(Stage (&stages)[stage_count], int row_count, StartCopies start_copies)
      : stages_(stages), tile_count_(divide_rounding_up(row_count, tile_size)), start_copies_(start_copies) {
    CXRSEV_UNROLL
    for (int tile_index = -prefetch_distance; tile_index < 0; ++tile_index) prefetch_after(tile_index);
  }

  int get_tile_count() const { return tile_count_; }

  const Stage& wait_for_tile(int tile_index) const {
    wait_for_copies<prefetch_distance - 1>();
    synchronize_block();  // every copy of this tile has arrived, and no warp still reads the stage that is filled next
    return get_stage(tile_index);
  }

  void prefetch_after(int tile_index) const {
    if (const int index = tile_index + prefetch_distance; index < tile_count_) start_copies_(get_stage(index), index);
    commit_copies();
  }

 private:
  static constexpr int prefetch_distance = stage_count - 1;

  Stage& get_stage(unsigned tile_index) const { return stages_[tile_index % stage_count]; }

  Stage* stages_;
  int tile_count_;
  StartCopies start_copies_;
};

}  // namespace cxrsev::ops::gpu
// NOLINTEND(modernize-avoid-c-arrays)
