#include <numeric>

#include "decoders.hpp"

namespace cxrsev {

size_t find_max_inlier(std::span<const uint32_t> histogram) {
  const size_t sample_count = std::reduce(histogram.begin(), histogram.end(), size_t{0});
  const size_t min_inlier_count = sample_count - sample_count / 100;
  size_t inlier_count = 0;
  size_t max_inlier = 0;
  for (size_t index = 0; index < histogram.size(); ++index) {
    if (histogram[index] == 0) continue;
    if (inlier_count >= min_inlier_count && 4 * index > 5 * max_inlier) break;
    inlier_count += histogram[index];
    max_inlier = index;
  }
  return max_inlier;
}

}  // namespace cxrsev
