#include "cxrsev/cohort/duplicates.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "cxrsev/core/parallel.hpp"
#include "cxrsev/formats/tables/manifest.hpp"

namespace cxrsev {
namespace {

constexpr int laplacian_size = 32;
constexpr int max_hamming_distance = 50;
constexpr double min_duplicate_similarity = 0.9;

// Returns the cosine similarity of `a` and `b`.
double compute_laplacian_similarity(const std::vector<int8_t>& a, const std::vector<int8_t>& b) {
  int dot_product = 0;
  int squared_norm_a = 0;
  int squared_norm_b = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    dot_product += a[i] * b[i];
    squared_norm_a += a[i] * a[i];
    squared_norm_b += b[i] * b[i];
  }
  return dot_product / std::sqrt(std::max(1.0, 1.0 * squared_norm_a * squared_norm_b));
}

int compute_hamming_distance(const PerceptualHash& a, const PerceptualHash& b) {
  int distance = 0;
  for (size_t word = 0; word < a.sign_bits.size(); ++word)
    distance += std::popcount(a.sign_bits[word] ^ b.sign_bits[word]);
  return distance;
}

}  // namespace

PerceptualHash compute_perceptual_hash(const Image& image) {
  constexpr int thumbnail_size = laplacian_size + 2;
  const Pixels thumbnail = render_image(image, thumbnail_size, thumbnail_size);
  PerceptualHash hash{.pixel_digest = extend_hash(hash_bytes(as_byte_view(std::span(image.pixel_codes))),
                                                  as_byte_view(std::span(thumbnail)))};
  std::array<int, laplacian_size * laplacian_size / 4> block_sums{};
  for (int y = 0; y < laplacian_size; ++y) {
    for (int x = 0; x < laplacian_size; ++x) {
      const uint8_t* pixel = &thumbnail[(y + 1) * thumbnail_size + x + 1];
      // The response is clipped, so that the edges of a border or a text marker cannot dominate the similarity.
      const int response =
          std::clamp(4 * pixel[0] - pixel[-1] - pixel[1] - pixel[-thumbnail_size] - pixel[thumbnail_size], -24, 24);
      hash.laplacian.push_back(static_cast<int8_t>(response));
      block_sums[y / 2 * (laplacian_size / 2) + x / 2] += response;
    }
  }
  for (size_t i = 0; i < block_sums.size(); ++i)
    hash.sign_bits[i / 64] |= static_cast<uint64_t>(block_sums[i] > 0) << i % 64;
  return hash;
}

std::vector<DuplicatePair> find_duplicates(const std::vector<PerceptualHash>& hashes, const Strings& splits) {
  const bool has_splits = !count_values(splits).empty();
  const std::vector<size_t> split_indices = group_rows(splits).group_indices;
  RowIndices compared_rows;
  for (size_t row = 0; row < hashes.size(); ++row) {
    if (!hashes[row].laplacian.empty() && (!has_splits || !splits[row].empty())) compared_rows.push_back(row);
  }
  std::vector<DuplicatePair> pairs(compared_rows.size());
  parallel_for(compared_rows.size(), [&](size_t i) {
    const size_t row = compared_rows[i];
    for (const size_t earlier_row : std::span(compared_rows).first(i)) {
      if (split_indices[earlier_row] == split_indices[row] ||
          compute_hamming_distance(hashes[row], hashes[earlier_row]) > max_hamming_distance)
        continue;
      const bool is_identical = hashes[row].pixel_digest == hashes[earlier_row].pixel_digest;
      const double similarity =
          is_identical ? 1 : compute_laplacian_similarity(hashes[row].laplacian, hashes[earlier_row].laplacian);
      if (is_identical || similarity > pairs[i].similarity) pairs[i] = {row, earlier_row, similarity, is_identical};
      if (is_identical) break;
    }
  });
  std::erase_if(pairs, [](const DuplicatePair& pair) { return pair.similarity < min_duplicate_similarity; });
  return pairs;
}

}  // namespace cxrsev
