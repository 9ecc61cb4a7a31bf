// Caches decoded square 8-bit images on disk, keyed by the hash of their source file.
//
// A cache is a directory of immutable segment files. A process appends one new segment with its cache misses, so all
// tasks and trials share one copy of each image. A segment contains the records, an IndexEntry for each, and a trailer.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "cxrsev/core/hash.hpp"
#include "cxrsev/core/io/files.hpp"

namespace cxrsev {

using Pixels = std::vector<uint8_t>;

class CachedImage {
 public:
  CachedImage(std::shared_ptr<const InputFile> segment, uint64_t offset)
      : segment_(std::move(segment)), offset_(offset) {}
  // Uses pread() instead of mmap(), so that resident memory does not grow with the cohort size.
  void read(std::span<uint8_t> pixels) const { segment_->read(offset_, pixels.data(), pixels.size()); }
  const fs::path& segment_path() const { return segment_->path(); }

 private:
  std::shared_ptr<const InputFile> segment_;
  uint64_t offset_;
};

class ImageCache {
 public:
  // Opens the subdirectory for `image_size` and `rendering_version`, the version of the decoding and resizing code.
  ImageCache(const fs::path& cache_directory, int image_size, int rendering_version);
  // Opens a cache of arbitrary fixed-size records, such as feature vectors.
  ImageCache(fs::path directory, size_t record_bytes);

  // Returns nullopt if the image is absent or fails its checksum. This method is thread-safe.
  std::optional<CachedImage> find(const Digest& source_hash) const;

  // Returns true if the file name is 32 hexadecimal digits followed by ".pack".
  static bool is_segment_name(const fs::path& file);
  // Returns true if this process has added a segment to any cache since the last call.
  static bool test_and_clear_growth_flag();

  class Writer;

 private:
  struct IndexEntry {
    Digest source_hash;
    Digest checksum;
  };
  struct StoredRecord {
    CachedImage image;
    Digest checksum;
    std::shared_ptr<std::atomic<bool>> is_segment_accessed;  // shared by all records of a segment
  };

  void open_segment(const std::shared_ptr<const InputFile>& file);

  fs::path directory_;
  size_t record_bytes_;
  std::multimap<Digest, StoredRecord> records_;
};

class ImageCache::Writer {
 public:
  // Creates no file until add() is called, so a read-only cache works as long as there are no misses.
  explicit Writer(const ImageCache& cache) : cache_(&cache) {}
  void add(const Digest& source_hash, const Pixels& pixels);
  // Commits the added images as one segment, and returns them by source hash. find() sees them only in an ImageCache
  // that is opened afterwards. The writer can then be reused.
  std::map<Digest, CachedImage> commit();

 private:
  const ImageCache* cache_;
  std::unique_ptr<AtomicFile> file_;
  std::vector<IndexEntry> entries_;
};

}  // namespace cxrsev
