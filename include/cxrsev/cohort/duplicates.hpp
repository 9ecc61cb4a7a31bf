// Finds the images that are identical or nearly so, across the splits of a manifest.
#pragma once

#include "cxrsev/core/hash.hpp"
#include "cxrsev/formats/tables/table.hpp"
#include "cxrsev/imaging/image.hpp"

namespace cxrsev {

// An image fingerprint that is robust to resizing, compression and brightness changes.
struct PerceptualHash {
  Digest pixel_digest;
  std::vector<int8_t> laplacian;        // of a thumbnail; low frequencies are similar in all chest radiographs
  std::array<uint64_t, 4> sign_bits{};  // signs of the Laplacian's 2 x 2 block sums, to reject most pairs quickly
};

PerceptualHash compute_perceptual_hash(const Image& image);

struct DuplicatePair {
  size_t row = 0;
  size_t earlier_row = 0;
  double similarity = 0;
  bool is_identical = false;
};

// Returns each image's most similar earlier duplicate, if it has one. If any row has a split, only pairs across splits
// are reported. A hash with an empty `laplacian` marks an unreadable image, which is skipped.
std::vector<DuplicatePair> find_duplicates(const std::vector<PerceptualHash>& hashes, const Strings& splits);

}  // namespace cxrsev
