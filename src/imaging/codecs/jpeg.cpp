// Decodes 8-bit JPEG streams with libjpeg-turbo.
#include <turbojpeg.h>

#include <cstdlib>
#include <memory>

#include "cxrsev/core/error.hpp"
#include "imaging/decoders.hpp"

namespace cxrsev {
namespace {

auto create_jpeg_decoder() {
  std::unique_ptr<void, decltype(&tj3Destroy)> decoder(tj3Init(TJINIT_DECOMPRESS), &tj3Destroy);
  if (!decoder) throw std::bad_alloc();
  return decoder;
}

struct UntransformedJpeg {
  std::string stream;
  bool declared_ycbcr = false;  // by a JFIF segment, an Adobe segment or chroma subsampling
};

// Replaces the JFIF and Adobe segments of `stream` with an Adobe segment that declares no color transform. TurboJPEG
// has no parameter for a stream's color space, and assumes YCbCr if no segment or component id declares it.
UntransformedJpeg disable_color_transform(std::string_view stream) {
  using namespace std::string_view_literals;
  constexpr auto start_of_image = "\xFF\xD8"sv;
  constexpr auto adobe_rgb_segment = "\xFF\xEE\0\016Adobe\0\x64\0\0\0\0\0"sv;
  if (!stream.starts_with(start_of_image)) return {.stream = std::string(stream)};
  stream.remove_prefix(start_of_image.size());
  UntransformedJpeg result{.stream = fmt::format("{}{}", start_of_image, adobe_rgb_segment)};
  while (stream.size() >= 4 && stream[0] == '\xFF' && stream[1] != '\xDA') {  // up to the start of scan
    const char marker = stream[1];
    const bool is_fill_byte = marker == '\xFF';
    const size_t length = static_cast<uint8_t>(stream[2]) * 256 + static_cast<uint8_t>(stream[3]);
    const std::string_view segment = stream.substr(0, is_fill_byte ? 1 : 2 + length);
    const std::string_view payload = segment.substr(std::min<size_t>(4, segment.size()));
    stream.remove_prefix(segment.size());
    if (marker == '\xE0' && payload.starts_with("JFIF")) {
      result.declared_ycbcr = true;
    } else if (marker == '\xEE' && payload.starts_with("Adobe") && payload.size() >= 12) {
      result.declared_ycbcr |= payload[11] != 0;
    } else if (!is_fill_byte) {
      // In a frame header, bytes 7 and 10 are the sampling factors of the first two components.
      result.declared_ycbcr |= marker >= '\xC0' && marker <= '\xC2' && payload.size() > 10 && payload[7] != payload[10];
      result.stream += segment;
    }
  }
  result.stream += stream;
  return result;
}

// Returns whether the three samples of a pixel differ by less than 2 levels on average.
bool is_gray(const Raster& raster) {
  size_t difference_sum = 0;
  for (size_t i = 0; i < raster.pixel_codes.size(); i += 3) {
    difference_sum += std::abs(raster.pixel_codes[i] - raster.pixel_codes[i + 1]) +
                      std::abs(raster.pixel_codes[i] - raster.pixel_codes[i + 2]);
  }
  return difference_sum < 4 * (raster.pixel_codes.size() / 3);
}

}  // namespace

std::optional<Raster> read_jpeg_header(std::string_view prefix) {
  const auto decoder = create_jpeg_decoder();
  if (tj3DecompressHeader(decoder.get(), reinterpret_cast<const unsigned char*>(prefix.data()), prefix.size()) != 0)
    return std::nullopt;
  // A prefix that ends before the frame header parses as a tables-only stream, which has no size.
  const int height = tj3Get(decoder.get(), TJPARAM_JPEGHEIGHT);
  if (height < 1) return std::nullopt;
  return Raster{.height = height, .width = tj3Get(decoder.get(), TJPARAM_JPEGWIDTH)};
}

Raster decode_jpeg(std::string_view stream, int channel_count) {
  const auto decoder = create_jpeg_decoder();
  const auto check_status = [&](int status) {
    // Stray padding between segments loses no pixels, and some scanners write it.
    const std::string_view reason = status == 0 ? "" : tj3GetErrorStr(decoder.get());
    if (status == 0 || reason.find("extraneous bytes before marker 0xd9") != std::string_view::npos) return;
    throw InputError("the JPEG data is corrupt or unsupported ({})", reason);
  };
  const auto* data = reinterpret_cast<const unsigned char*>(stream.data());
  check_status(tj3Set(decoder.get(), TJPARAM_SCANLIMIT, 500));
  check_status(tj3DecompressHeader(decoder.get(), data, stream.size()));
  const int height = tj3Get(decoder.get(), TJPARAM_JPEGHEIGHT);
  const int width = tj3Get(decoder.get(), TJPARAM_JPEGWIDTH);
  check_image_size(height, width);

  const size_t sample_count = static_cast<size_t>(height) * width * channel_count;
  const auto pixels = std::make_unique_for_overwrite<uint8_t[]>(sample_count);  // NOLINT(modernize-avoid-c-arrays)
  check_status(
      tj3Decompress8(decoder.get(), data, stream.size(), pixels.get(), 0, channel_count == 1 ? TJPF_GRAY : TJPF_RGB));
  return {.height = height,
          .width = width,
          .channel_count = channel_count,
          .pixel_codes = {pixels.get(), pixels.get() + sample_count}};
}

Raster decode_rgb_jpeg(std::string_view stream) {
  const UntransformedJpeg jpeg = disable_color_transform(stream);
  Raster raster = decode_jpeg(jpeg.stream, 3);
  // If the stream declares YCbCr and the DICOM header declares RGB, the stream takes precedence, as in pydicom, unless
  // the three components are equal: a grayscale image has equal components in RGB, but not in YCbCr.
  if (jpeg.declared_ycbcr && !is_gray(raster)) return decode_jpeg(stream, 3);
  return raster;
}

}  // namespace cxrsev
