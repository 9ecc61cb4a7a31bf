// Defines the types that kernels share with the CUDA and the emulated intrinsics.
//
// NVRTC compiles the files of this directory at run time, and the host compiler compiles them for the emulator. They
// can therefore use only each other, C arrays and the C math functions.
#pragma once

// NOLINTBEGIN(modernize-avoid-c-arrays)
namespace cxrsev::ops::gpu {

constexpr int warp_size = 32;

// Consecutive elements that one instruction loads or stores.
template <class T, int size>
struct alignas(sizeof(T) * size > 16 ? 16 : sizeof(T) * size) Vector {
  T values[size];

  T& operator[](int index) { return values[index]; }
  const T& operator[](int index) const { return values[index]; }
};

// Tensor cores multiply square tiles of this size. A warp group of four warps computes one product.
constexpr int tile_size = 64;
constexpr int warp_group_size = 4 * warp_size;

// A tile in shared memory. The 16-byte chunks of each row are permuted by the 128-byte swizzle, which avoids bank
// conflicts.
template <class Half>
struct alignas(1024) SharedTile {
  Half values[tile_size * tile_size];
};

inline int get_swizzled_offset(int row, int column) { return row * tile_size + (column ^ (row % 8 * 8)); }

// A tile in the registers of a warp group. Each thread holds `fragment_pair_count` pairs of adjacent columns. Pair `i`
// is in row get_fragment_row(i), and starts at column get_fragment_column(i), as attention_tiles.hpp defines them.
constexpr int fragment_pair_count = 16;

struct FloatFragment {
  float pairs[fragment_pair_count][2];
};

template <class Half>
struct HalfFragment {
  unsigned pairs[fragment_pair_count];
};

// The right operand of a tile product is the shared tile or its transpose.
enum class Operand { plain, transposed };
// A tile product replaces its destination or is added to it.
enum class Destination { overwrite, accumulate };

}  // namespace cxrsev::ops::gpu
// NOLINTEND(modernize-avoid-c-arrays)
