// Declares the format decoders behind decode_image(). Their errors state only the cause; the caller adds the path.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "cxrsev/imaging/identifiers.hpp"

namespace cxrsev {

// Throws InputError if the image is empty or exceeds the pixel limit.
void check_image_size(int64_t height, int64_t width);

// Holds decoded samples of shape [height, width, channel_count].
struct Raster {
  int height = 0;
  int width = 0;
  int channel_count = 1;
  std::vector<uint16_t> pixel_codes;
  int precision = 0;       // bits per sample that a compressed stream declares, or 0 if BitsStored alone applies
  bool is_signed = false;  // whether that stream declares signed samples
};

// Decodes 8-bit JPEG to 1 (gray) or 3 (RGB) channels. A corrupt stream throws, and is never partially decoded.
Raster decode_jpeg(std::string_view stream, int channel_count);
// Decodes a three-component stream that the DICOM header declares to be RGB, that is, without a color transform.
Raster decode_rgb_jpeg(std::string_view stream);
// Returns a Raster with only `height` and `width` set, or nullopt if `prefix` does not hold a valid header.
std::optional<Raster> read_jpeg_header(std::string_view prefix);
// Also decodes High-Throughput JPEG 2000. Signed samples are returned in two's complement.
Raster decode_jpeg2000(std::string_view stream);

bool is_raster_image(std::string_view bytes);
// Decodes a JPEG, PNG, TIFF or BMP file.
Image decode_raster_image(std::string_view bytes, int rendering_version);
// Returns the format and size of a PNG or JPEG file, or nullopt if only decoding can determine them.
std::optional<ImageMetadata> read_raster_image_header(const InputFile& file);

Image decode_dicom(std::string_view bytes, int rendering_version);
// Reads the attributes without the pixel data. `prefix` holds the file's first few hundred bytes.
ImageHeader read_dicom_header(const fs::path& path, std::string_view prefix, int rendering_version);

// Applies `image.metadata.reorientation` to `pixel_codes` and `shutter_mask`, which must be in stored orientation.
void reorient_pixels(Image& image);

// Returns the highest occupied index of `histogram`, not counting outliers such as hot pixels. Outliers are at most 1%
// of the samples, and the lowest of them is over 1.25 times the highest inlier.
size_t find_max_inlier(std::span<const uint32_t> histogram);

}  // namespace cxrsev
