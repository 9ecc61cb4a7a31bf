#include "cxrsev/formats/artifacts/image_cache.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <array>
#include <atomic>

#include "cxrsev/core/error.hpp"
#include "cxrsev/core/log.hpp"
#include "cxrsev/core/text.hpp"

namespace cxrsev {
namespace {

constexpr uint64_t cache_format_version = 1;
constexpr std::array<char, 8> cache_segment_magic{'C', 'X', 'R', 'S', 'P', 'A', 'C', 'K'};

struct CacheSegmentTrailer {
  Digest entries_checksum;
  uint64_t entry_count = 0;
  uint64_t version = cache_format_version;
  std::array<char, 8> magic = cache_segment_magic;
};

std::atomic<bool> has_cache_grown = false;

// Sets the access time, which determines the LRU eviction order, regardless of the mount's atime option. The
// modification time is preserved, since studies compare it.
void update_segment_access_time(const fs::path& segment) {
  const std::array<timespec, 2> times{timespec{.tv_sec = 0, .tv_nsec = UTIME_NOW},
                                      {.tv_sec = 0, .tv_nsec = UTIME_OMIT}};
  utimensat(AT_FDCWD, segment.c_str(), times.data(), 0);
}

}  // namespace

bool ImageCache::is_segment_name(const fs::path& file) {
  const std::string stem = file.stem().string();
  return file.extension() == ".pack" && stem.size() == Digest().to_hex().size() && is_hexadecimal(stem);
}

bool ImageCache::test_and_clear_growth_flag() { return has_cache_grown.exchange(false); }

ImageCache::ImageCache(const fs::path& cache_directory, int image_size, int rendering_version)
    : ImageCache(cache_directory / fmt::format("v{}-r{}-{}px", cache_format_version, rendering_version, image_size),
                 static_cast<size_t>(image_size) * image_size) {}

ImageCache::ImageCache(fs::path directory, size_t record_bytes)
    : directory_(std::move(directory)), record_bytes_(record_bytes) {
  std::error_code error;
  // Restrict access to the owner, since the cache contains patient images.
  if (fs::create_directories(directory_, error)) fs::permissions(directory_, fs::perms::owner_all, error);
  remove_orphaned_temporary_files(directory_);
  for (const auto& entry : fs::directory_iterator(directory_, error)) {
    if (!is_segment_name(entry.path())) continue;
    std::shared_ptr<const InputFile> file;
    try {
      file = std::make_shared<const InputFile>(entry.path());
      open_segment(file);
    } catch (const InputError& read_error) {
      if (!fs::exists(entry.path())) continue;  // another process has pruned it
      if (!file) throw;
      log_warning("{}; its images will be decoded again", read_error.what());
      fs::remove(entry.path(), error);
    }
  }
}

void ImageCache::open_segment(const std::shared_ptr<const InputFile>& file) {
  const auto require_intact = [&](bool condition) {
    if (!condition) throw InputError("the cache segment {} is corrupt", file->path().string());
  };
  CacheSegmentTrailer trailer;
  require_intact(file->size() >= sizeof trailer);
  const uint64_t body_bytes = file->size() - sizeof trailer;
  file->read(body_bytes, &trailer, sizeof trailer);
  const uint64_t bytes_per_entry = record_bytes_ + sizeof(IndexEntry);
  require_intact(trailer.magic == cache_segment_magic && trailer.version == cache_format_version &&
                 body_bytes % bytes_per_entry == 0 && trailer.entry_count == body_bytes / bytes_per_entry);

  std::vector<IndexEntry> entries(trailer.entry_count);
  file->read(trailer.entry_count * record_bytes_, entries.data(), entries.size() * sizeof(IndexEntry));
  require_intact(hash_bytes(as_byte_view(std::span(entries))) == trailer.entries_checksum);
  const auto is_accessed = std::make_shared<std::atomic<bool>>(false);
  for (size_t i = 0; i < entries.size(); ++i) {
    records_.emplace(entries[i].source_hash, StoredRecord{.image = {file, i * record_bytes_},
                                                          .checksum = entries[i].checksum,
                                                          .is_segment_accessed = is_accessed});
  }
}

std::optional<CachedImage> ImageCache::find(const Digest& source_hash) const {
  const auto [first, last] = records_.equal_range(source_hash);
  for (auto record = first; record != last; ++record) {
    Pixels pixels(record_bytes_);
    record->second.image.read(pixels);
    if (hash_bytes(as_byte_view(std::span(pixels))) != record->second.checksum) continue;
    if (!record->second.is_segment_accessed->exchange(true))
      update_segment_access_time(record->second.image.segment_path());
    return record->second.image;
  }
  if (first != last) log_warning("an image in the cache {} is corrupt; it will be decoded again", directory_.string());
  return std::nullopt;
}

void ImageCache::Writer::add(const Digest& source_hash, const Pixels& pixels) {
  if (pixels.size() != cache_->record_bytes_) {
    throw Failure("the cache record has {} bytes, expected {}", pixels.size(), cache_->record_bytes_);
  }
  try {
    if (!file_) file_ = std::make_unique<AtomicFile>(cache_->directory_ / "new.pack");
  } catch (const InputError& error) {
    throw Failure("{}; choose another --cache", error.what());  // an InputError would mark the image as unreadable
  }
  file_->write(as_byte_view(std::span(pixels)));
  entries_.push_back({.source_hash = source_hash, .checksum = hash_bytes(as_byte_view(std::span(pixels)))});
}

std::map<Digest, CachedImage> ImageCache::Writer::commit() {
  if (!file_) return {};
  const std::string_view index_bytes = as_byte_view(std::span(entries_));
  const CacheSegmentTrailer trailer{.entries_checksum = hash_bytes(index_bytes), .entry_count = entries_.size()};
  file_->write(index_bytes);
  file_->write(as_byte_view(std::span(&trailer, 1)));
  const fs::path path = cache_->directory_ / (trailer.entries_checksum.to_hex() + ".pack");
  // fsync() is unnecessary, since the checksums detect data lost in a power failure.
  file_->commit_as(path, /*flush=*/false);
  file_.reset();
  has_cache_grown = true;
  const auto segment = std::make_shared<const InputFile>(path);
  std::map<Digest, CachedImage> images_by_hash;
  for (size_t i = 0; i < entries_.size(); ++i)
    images_by_hash.try_emplace(entries_[i].source_hash, segment, i * cache_->record_bytes_);
  entries_.clear();
  return images_by_hash;
}

}  // namespace cxrsev
