// Fuzzes the PNG, JPEG, TIFF and BMP decoders.
#include <fuzzer/FuzzedDataProvider.h>

#include "image_checks.hpp"
#include "support/image_encoders.hpp"

namespace cxrsev {
namespace {

// An input with this prefix holds the samples of a 16-bit PNG, since a mutated PNG file fails its checksums.
constexpr std::string_view image_structured_prefix = "SAMPLES";

std::string build_png(std::string_view bytes) {
  FuzzedDataProvider provider(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
  const int height = provider.ConsumeIntegralInRange(1, 24);
  std::vector<uint16_t> values(static_cast<size_t>(height) * provider.ConsumeIntegralInRange(1, 24));
  for (uint16_t& value : values) value = provider.ConsumeIntegral<uint16_t>();
  return encode_raster(values, height, ".png");
}

void fuzz_image(std::string_view bytes) {
  if (bytes.starts_with(image_structured_prefix)) {
    fuzz_image_file(build_png(bytes.substr(image_structured_prefix.size())));
  } else {
    fuzz_image_file(bytes);
  }
}

Strings generate_image_seeds() {
  using namespace std::string_literals;
  constexpr int height = 8;
  std::vector<uint8_t> values_8_bit;
  std::vector<uint16_t> values_16_bit;
  for (int i = 0; i < height * 12; ++i) {
    values_8_bit.push_back(2 * i);
    values_16_bit.push_back(40 * i);
  }
  Strings seeds{std::string(image_structured_prefix) + std::string(600, '\x0F')};
  for (const char* extension : {".png", ".jpg", ".tif", ".bmp"}) {
    for (const int channel_count : {1, 3})
      seeds.push_back(encode_raster(values_8_bit, height, extension, channel_count));
  }
  for (const char* extension : {".png", ".tif"}) {
    for (const int channel_count : {1, 4})
      seeds.push_back(encode_raster(values_16_bit, height, extension, channel_count));
  }
  // An APP1 segment whose only tag is Orientation, with the value 6 (rotate clockwise).
  const std::string exif_segment =
      "\xFF\xE1\0\042Exif\0\0MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\0\0\0\0"s;
  seeds.push_back(encode_raster(values_8_bit, height, ".jpg").insert(2, exif_segment));
  return seeds;
}

const ReaderRegistration image_registration("image",
                                            {.read_input = fuzz_image, .generate_seeds = generate_image_seeds});

}  // namespace
}  // namespace cxrsev
