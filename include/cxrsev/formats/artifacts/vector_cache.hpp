// Caches computed float vectors on disk, keyed by the hash of their inputs.
#pragma once

#include "cxrsev/core/progress.hpp"
#include "cxrsev/formats/artifacts/image_cache.hpp"

namespace cxrsev {

// Added vectors are flushed every 5 minutes and in the destructor, so they persist after an exception or a stop signal.
class VectorCache {
 public:
  VectorCache(const fs::path& directory, size_t vector_length)
      : record_cache_(directory, vector_length * sizeof(float)) {}
  ~VectorCache();
  VectorCache(const VectorCache&) = delete;
  VectorCache& operator=(const VectorCache&) = delete;

  // Fills `vector` and returns true if `key` was stored before this cache was opened.
  bool find(const Digest& key, std::span<float> vector) const;
  void add(const Digest& key, std::span<const float> vector);

 private:
  void flush();

  ImageCache record_cache_;
  ImageCache::Writer writer_{record_cache_};
  Stopwatch flush_stopwatch_;
};

}  // namespace cxrsev
