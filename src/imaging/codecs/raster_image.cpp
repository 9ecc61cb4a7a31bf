// Decodes JPEG, PNG, TIFF and BMP files.
#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <opencv2/core/utils/logger.hpp>
#include <opencv2/imgcodecs.hpp>

#include "cxrsev/core/error.hpp"
#include "imaging/decoders.hpp"

namespace cxrsev {
namespace {

using namespace std::string_view_literals;

constexpr auto jpeg_signature = "\xFF\xD8\xFF"sv;
constexpr auto png_signature = "\x89PNG"sv;
constexpr auto jpeg_exif_marker = "Exif\0\0"sv;
constexpr auto png_exif_marker = "eXIf"sv;

uint32_t read_big_endian_uint32(std::string_view bytes, size_t offset) {
  uint32_t value = 0;
  for (const char byte : bytes.substr(offset, 4)) value = value * 256 + static_cast<unsigned char>(byte);
  return value;
}

// OpenCV allocates a chunk's declared length, up to 4 GB, before it reads the chunk.
void check_png_chunk_lengths(std::string_view bytes) {
  constexpr size_t signature_size = 8;
  constexpr size_t header_size = 8;  // the length and the type
  constexpr size_t checksum_size = 4;
  for (size_t offset = signature_size; offset + header_size <= bytes.size();) {
    const size_t length = read_big_endian_uint32(bytes, offset);
    const size_t remaining_size = bytes.size() - offset - header_size;
    if (length > remaining_size) {
      throw InputError("the PNG file is corrupt or truncated: a chunk declares {} bytes, but {} remain", length,
                       remaining_size);
    }
    if (bytes.substr(offset + 4, 4) == "IEND") return;
    offset += header_size + length + checksum_size;
  }
}

// Returns a Raster with only `height` and `width` set, or nullopt if `bytes` does not start with a PNG header. Rejects
// an oversized image.
std::optional<Raster> read_png_header(std::string_view bytes) {
  if (!bytes.starts_with(png_signature) || bytes.size() < 24 || bytes.substr(12, 4) != "IHDR") return std::nullopt;
  const int64_t height = read_big_endian_uint32(bytes, 20);
  const int64_t width = read_big_endian_uint32(bytes, 16);
  check_image_size(height, width);
  return Raster{.height = static_cast<int>(height), .width = static_cast<int>(width)};
}

// Returns grayscale pixels at the file's bit depth, with its EXIF orientation applied.
Raster decode_with_opencv(std::string_view bytes) {
  [[maybe_unused]] static const auto previous_log_level =
      cv::utils::logging::setLogLevel(cv::utils::logging::LOG_LEVEL_SILENT);
  read_png_header(bytes);  // checks the size before OpenCV allocates; for other formats, OpenCV's limit applies
  if (bytes.starts_with(png_signature)) check_png_chunk_lengths(bytes);
  cv::Mat gray_image;
  try {
    const cv::_InputArray data(reinterpret_cast<const uchar*>(bytes.data()), static_cast<int>(bytes.size()));
    gray_image = cv::imdecode(data, cv::IMREAD_ANYDEPTH);
  } catch (const cv::Exception& error) {
    throw InputError("the image cannot be decoded ({})", error.err);
  }
  if (gray_image.empty()) throw InputError("the image is corrupt or truncated");
  check_image_size(gray_image.rows, gray_image.cols);
  if (gray_image.depth() != CV_8U && gray_image.depth() != CV_16U) {
    throw InputError("only unsigned 8-bit and 16-bit images are supported; save it as a 16-bit PNG");
  }
  Raster raster{
      .height = gray_image.rows, .width = gray_image.cols, .pixel_codes = std::vector<uint16_t>(gray_image.total())};
  gray_image.convertTo(cv::Mat(gray_image.size(), CV_16U, raster.pixel_codes.data()), CV_16U);
  return raster;
}

struct SampleRange {
  int bit_depth = 8;
  int white_level = 255;
};

// A 16-bit file often holds fewer bits and does not declare it. `max_code` is the maximum of `codes`.
SampleRange infer_sample_range(const std::vector<uint16_t>& codes, uint16_t max_code, int rendering_version) {
  if (max_code <= 255) return {};
  if (rendering_version == 1) {
    const int even_depth = (std::bit_width(max_code) + 1) / 2 * 2;
    return {.bit_depth = even_depth, .white_level = (1 << even_depth) - 1};
  }
  std::vector<uint32_t> histogram(max_code + 1);
  for (const uint16_t code : codes) ++histogram[code];
  const size_t max_inlier = find_max_inlier(histogram);
  size_t used_bits = 0;
  for (size_t code = 0; code <= max_inlier; ++code) used_bits |= histogram[code] > 0 ? code : 0;
  const int bit_depth = std::max<int>(8, std::bit_width(max_inlier));
  // Samples that were shifted left have zeros in their low bits, so the white level has them too.
  const int shift = std::min(std::countr_zero(used_bits), bit_depth - 8);
  return {.bit_depth = bit_depth, .white_level = (1 << bit_depth) - (1 << shift)};
}

}  // namespace

bool is_raster_image(std::string_view bytes) {
  // A DICOM file's preamble may be a TIFF header.
  if (bytes.size() >= 132 && bytes.substr(128, 4) == "DICM") return false;
  return std::ranges::any_of(std::array{jpeg_signature, png_signature, "II*\0"sv, "MM\0*"sv, "BM"sv},
                             [&](std::string_view signature) { return bytes.starts_with(signature); });
}

std::optional<ImageMetadata> read_raster_image_header(const InputFile& file) {
  constexpr uint64_t prefix_bytes = 16'384;
  const std::string prefix = file.read(0, std::min(file.size(), prefix_bytes));
  const bool is_jpeg = prefix.starts_with(jpeg_signature);
  const std::optional<Raster> header = is_jpeg ? read_jpeg_header(prefix) : read_png_header(prefix);
  if (!header) return std::nullopt;
  check_image_size(header->height, header->width);
  // An EXIF orientation can swap rows and columns. A PNG file may store it after the pixels.
  if (header->height != header->width) {
    const size_t exif_offset =
        is_jpeg ? prefix.find(jpeg_exif_marker) : read_image_bytes(file.path()).find(png_exif_marker);
    if (exif_offset != std::string::npos) return std::nullopt;
  }
  return ImageMetadata{.format = is_jpeg ? "jpeg" : "raster", .rows = header->height, .columns = header->width};
}

Image decode_raster_image(std::string_view bytes, int rendering_version) {
  const bool is_jpeg = bytes.starts_with(jpeg_signature);
  Raster raster;
  // Only libjpeg-turbo reports a corrupt JPEG, and only OpenCV reads its EXIF orientation.
  if (is_jpeg) raster = decode_jpeg(bytes, 1);
  if (!is_jpeg || bytes.find(jpeg_exif_marker) != std::string_view::npos) raster = decode_with_opencv(bytes);

  Image image;
  image.metadata.format = is_jpeg ? "jpeg" : "raster";
  image.metadata.rows = raster.height;
  image.metadata.columns = raster.width;
  const uint16_t max_code = std::ranges::max(raster.pixel_codes);
  const SampleRange range = infer_sample_range(raster.pixel_codes, max_code, rendering_version);
  image.metadata.bits_stored = range.bit_depth;
  image.pixel_codes = std::move(raster.pixel_codes);
  for (int code = 0; code <= std::max<int>(range.white_level, max_code); ++code) {
    image.display_lut.push_back(static_cast<float>(255.0 * std::min(code, range.white_level) / range.white_level));
  }
  image.transform_description = fmt::format("full {}-bit range", image.metadata.bits_stored);
  return image;
}

}  // namespace cxrsev
