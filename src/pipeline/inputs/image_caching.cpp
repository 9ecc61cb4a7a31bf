#include "cxrsev/pipeline/inputs/image_caching.hpp"

#include <mutex>
#include <set>

#include "cxrsev/cohort/image_files.hpp"
#include "cxrsev/cohort/regions.hpp"
#include "cxrsev/core/error.hpp"
#include "cxrsev/core/log.hpp"
#include "cxrsev/core/progress.hpp"
#include "cxrsev/formats/tables/manifest.hpp"
#include "cxrsev/pipeline/inputs/auxiliary_inputs.hpp"
#include "image_checks.hpp"

namespace cxrsev {
namespace {

// Produces the entries of one cache, by row index.
struct CacheLoader {
  const char* description;
  std::function<std::string(size_t)> read_source_bytes;  // the hash of the returned bytes is the cache key
  std::function<Pixels(size_t, const std::string&)> render_entry;
};

CachedFiles populate_image_cache(const ImageCache& cache, size_t entry_count, const CacheLoader& loader,
                                 const Runtime& runtime) {
  CachedFiles cached_files{.hashes = std::vector<Digest>(entry_count),
                           .entries = std::vector<std::optional<CachedImage>>(entry_count)};
  ImageCache::Writer writer(cache);
  std::set<Digest> added_hashes;
  std::mutex writer_mutex;
  ProgressBar progress(fmt::format("reading {}", loader.description), entry_count);
  cached_files.errors = for_each_image(entry_count, [&](size_t i) {
    const std::string bytes = loader.read_source_bytes(i);
    cached_files.hashes[i] = hash_bytes(bytes);
    cached_files.entries[i] = cache.find(cached_files.hashes[i]);
    if (!cached_files.entries[i]) {
      const Pixels pixels = loader.render_entry(i, bytes);
      const std::scoped_lock lock(writer_mutex);
      if (added_hashes.insert(cached_files.hashes[i]).second) writer.add(cached_files.hashes[i], pixels);
    }
    progress.advance();
  });

  const std::map<Digest, CachedImage> new_entries = writer.commit();
  if (!added_hashes.empty())
    log_info("decoded {} {} into {}", added_hashes.size(), loader.description, runtime.get_cache_directory().string());
  for (size_t i = 0; i < entry_count; ++i) {
    if (!cached_files.entries[i] && cached_files.errors[i].empty())
      cached_files.entries[i] = new_entries.at(cached_files.hashes[i]);
  }
  return cached_files;
}

ImageCache open_mask_cache(ImageCacheFormat format, const Runtime& runtime) {
  return {runtime.get_cache_directory() / fmt::format("masks-{}", mask_version), format.image_size,
          format.rendering_version};
}

}  // namespace

CachedFiles cache_image_files(const Paths& files, ImageCacheFormat format, const Runtime& runtime) {
  const int image_size = format.image_size;
  std::vector<ImageMetadata> metadata(files.size());
  const auto render_entry = [&](size_t i, const std::string& bytes) {
    const Image image = decode_image(bytes, files[i], format.rendering_version);
    // A run that resumes with rendering version 1 must keep the images that it started with.
    if (format.rendering_version > 1) require_plausible_image(image, files[i]);
    metadata[i] = image.metadata;
    return render_image(image, image_size, image_size);
  };
  CachedFiles cached_files =
      populate_image_cache({runtime.get_cache_directory(), image_size, format.rendering_version}, files.size(),
                           {"images", [&](size_t i) { return read_image_bytes(files[i]); }, render_entry}, runtime);
  warn_about_unusual_images(files, metadata);
  return cached_files;
}

std::vector<ImageDomain> read_image_domains(const Paths& files, const CachedFiles& images, const Runtime& runtime) {
  // A record is "MODALITY,BODY REGION", padded with spaces.
  constexpr size_t record_bytes = 48;
  const auto read_source_bytes = [&](size_t i) {
    if (!images.errors[i].empty()) throw InputError("{}", images.errors[i]);
    return images.hashes[i].to_hex();
  };
  const auto render_entry = [&](size_t i, const std::string& /*key*/) {
    const ImageDomain domain = get_domain_with_view(read_image_metadata(files[i]));
    const std::string record = fmt::format("{:{}}", domain.modality + ',' + domain.body_region, record_bytes);
    return Pixels(record.begin(), record.end());
  };
  const ImageCache cache(runtime.get_cache_directory() / fmt::format("headers-r{}", current_rendering_version),
                         record_bytes);
  std::vector<ImageDomain> domains;
  for (const auto& entry :
       populate_image_cache(cache, files.size(), {"headers", read_source_bytes, render_entry}, runtime).entries) {
    ImageDomain& domain = domains.emplace_back();
    if (!entry) continue;
    Pixels record(record_bytes);
    entry->read(record);
    const std::string_view text = trim(as_byte_view(std::span(record)));
    domain = {std::string(text.substr(0, text.find(','))), std::string(text.substr(text.find(',') + 1))};
  }
  return domains;
}

CachedFiles cache_mask_files(const Strings& mask_files, const Paths& image_files, ImageCacheFormat format,
                             const Runtime& runtime) {
  const int image_size = format.image_size;
  std::vector<ImageMetadata> metadata(image_files.size());
  const auto read_source_bytes = [&](size_t i) {
    require_mask_file(mask_files[i], image_files[i]);
    metadata[i] = read_image_metadata(image_files[i], format.rendering_version);
    const Reorientation& reorientation = metadata[i].reorientation;
    return read_image_bytes(mask_files[i]) +
           std::string(reorientation.is_identity() ? "" : as_byte_view(std::span(&reorientation, 1)));
  };
  const auto render_entry = [&](size_t i, const std::string& /*bytes*/) {
    return read_mask(mask_files[i], metadata[i], image_size, image_size);
  };
  return populate_image_cache(open_mask_cache(format, runtime), mask_files.size(),
                              {"masks", read_source_bytes, render_entry}, runtime);
}

CachedFiles cache_box_masks(const Table& rows, const CachedFiles& images, ImageCacheFormat format,
                            const Runtime& runtime) {
  const int image_size = format.image_size;
  const Paths files = get_image_paths(rows);
  const auto boxes = read_boxes(rows);
  const auto read_source_bytes = [&](size_t i) {
    return boxes[i].empty() ? "no boxes" : images.hashes[i].to_hex() + std::string(as_byte_view(std::span(boxes[i])));
  };
  const auto render_entry = [&](size_t i, const std::string& /*bytes*/) {
    if (boxes[i].empty()) return Pixels(static_cast<size_t>(image_size) * image_size);
    require_boxes_within_image(boxes[i], files[i]);
    return render_box_mask(boxes[i], read_image_metadata(files[i], format.rendering_version), image_size);
  };
  return populate_image_cache(open_mask_cache(format, runtime), files.size(),
                              {"box masks", read_source_bytes, render_entry}, runtime);
}

}  // namespace cxrsev
