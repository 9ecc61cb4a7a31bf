// Defines the checks that the `dicom` and `image` readers share.
#pragma once

#include <algorithm>

#include "cxrsev/imaging/identifiers.hpp"
#include "cxrsev/imaging/plausibility.hpp"
#include "fuzz/harness.hpp"

namespace cxrsev {

// Larger images are valid, but under the sanitizers they exceed libFuzzer's time and memory limits.
constexpr int64_t max_fuzzed_pixel_count = 1 << 18;

// Reads, renders and checks `bytes` with every rendering version, and checks that the header and the pixels agree.
inline void fuzz_image_file(std::string_view bytes) {
  const MemoryFile file(bytes);
  read_image_header(file.get_path());
  for (int rendering_version = current_rendering_version; rendering_version >= 1; --rendering_version) {
    const ImageMetadata header = read_image_metadata(file.get_path(), rendering_version);
    const int64_t pixel_count = int64_t{header.rows} * header.columns;
    if (pixel_count > max_fuzzed_pixel_count) return;
    const Image image = decode_image(bytes, "input", rendering_version);
    const ImageMetadata& metadata = image.metadata;
    check_invariant(metadata.rows == header.rows && metadata.columns == header.columns,
                    "the header has the decoded size");
    check_invariant(std::ssize(image.pixel_codes) == pixel_count * image.channel_count, "there is one code per sample");
    const auto has_valid_intensity = [&](uint16_t code) {
      return code < image.display_lut.size() && image.display_lut[code] >= 0 && image.display_lut[code] <= 255;
    };
    check_invariant(std::ranges::all_of(image.pixel_codes, has_valid_intensity), "every intensity is from 0 to 255");

    render_image(image, 5, 7);
    const Pixels pixels = render_image(image, metadata.rows, metadata.columns);
    const Pixels stored_pixels = to_stored_orientation(pixels, metadata.columns, metadata);
    check_invariant(to_standard_orientation(stored_pixels, metadata.get_stored_columns(), metadata) == pixels,
                    "reorientation is invertible");
    find_implausibility(image);
    check_invariant(get_image_domain(metadata).body_region.size() <= 16, "body_region has at most 16 letters");
  }
}

}  // namespace cxrsev
