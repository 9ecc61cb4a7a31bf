// Adds images and masks to the image cache, decoding only the files that are not cached yet.
#pragma once

#include <optional>
#include <vector>

#include "cxrsev/formats/artifacts/image_cache.hpp"
#include "cxrsev/formats/tables/table.hpp"
#include "cxrsev/imaging/plausibility.hpp"
#include "cxrsev/pipeline/runtime.hpp"

namespace cxrsev {

// Each vector has one element per file. An unreadable file has an error message and no cache entry.
struct CachedFiles {
  std::vector<Digest> hashes;
  std::vector<std::optional<CachedImage>> entries;
  Strings errors;
};

struct ImageCacheFormat {
  int image_size = 0;
  int rendering_version = current_rendering_version;
};

// Caches each of `files`. If `format.rendering_version` is 2 or later, an implausible image counts as unreadable.
CachedFiles cache_image_files(const Paths& files, ImageCacheFormat format, const Runtime& runtime);

// Returns the modality and body region from each file's header, and caches them. An unreadable image has an empty
// domain.
std::vector<ImageDomain> read_image_domains(const Paths& files, const CachedFiles& images, const Runtime& runtime);

// A blank entry of `mask_files` is reported as an error of the corresponding image.
CachedFiles cache_mask_files(const Strings& mask_files, const Paths& image_files, ImageCacheFormat format,
                             const Runtime& runtime);

// Rasterizes the boxes of each row as a mask. `images` is the result of cache_image_files() for `rows`.
CachedFiles cache_box_masks(const Table& rows, const CachedFiles& images, ImageCacheFormat format,
                            const Runtime& runtime);

}  // namespace cxrsev
