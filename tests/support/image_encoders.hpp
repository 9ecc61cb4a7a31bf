// Encodes images for tests and fuzzers, without GoogleTest or the project's own writers.
#pragma once

#include <openjpeg.h>
#include <turbojpeg.h>

#include <algorithm>
#include <memory>
#include <opencv2/imgcodecs.hpp>
#include <string>
#include <vector>

#include "cxrsev/core/error.hpp"

namespace cxrsev {

// `extension`, such as ".png", selects the format. The size of `Sample` selects the bit depth.
template <class Sample>
std::string encode_raster(const std::vector<Sample>& values, int height, const std::string& extension,
                          int channel_count = 1) {
  std::vector<uchar> bytes;
  if (!cv::imencode(extension, cv::Mat(values).reshape(channel_count, height), bytes)) {
    throw Failure("cv::imencode failed to encode an image of height {} as {}", height, extension);
  }
  return {bytes.begin(), bytes.end()};
}

// Returns a lossless grayscale JPEG 2000 codestream.
inline std::string encode_jpeg2000(const std::vector<int>& values, int width, int precision, bool is_signed) {
  opj_image_cmptparm_t component{};
  component.dx = component.dy = 1;
  component.w = width;
  component.h = values.size() / width;
  component.prec = precision;
  component.sgnd = is_signed ? 1 : 0;
  const std::unique_ptr<opj_image_t, decltype(&opj_image_destroy)> image(
      opj_image_create(1, &component, OPJ_CLRSPC_GRAY), &opj_image_destroy);
  image->x1 = component.w;
  image->y1 = component.h;
  std::ranges::copy(values, image->comps[0].data);

  opj_cparameters_t parameters;
  opj_set_default_encoder_parameters(&parameters);
  parameters.numresolution = 1;
  const std::unique_ptr<opj_codec_t, decltype(&opj_destroy_codec)> codec(opj_create_compress(OPJ_CODEC_J2K),
                                                                         &opj_destroy_codec);
  std::string bytes;
  const std::unique_ptr<opj_stream_t, decltype(&opj_stream_destroy)> stream(opj_stream_create(4096, OPJ_FALSE),
                                                                            &opj_stream_destroy);
  opj_stream_set_user_data(stream.get(), &bytes, nullptr);
  opj_stream_set_write_function(stream.get(), [](void* buffer, OPJ_SIZE_T count, void* output) {
    static_cast<std::string*>(output)->append(static_cast<const char*>(buffer), count);
    return count;
  });
  if (opj_setup_encoder(codec.get(), &parameters, image.get()) == OPJ_FALSE ||
      opj_start_compress(codec.get(), image.get(), stream.get()) == OPJ_FALSE ||
      opj_encode(codec.get(), stream.get()) == OPJ_FALSE || opj_end_compress(codec.get(), stream.get()) == OPJ_FALSE) {
    throw Failure("OpenJPEG failed to encode a {} x {} image with {}-bit samples", component.w, component.h, precision);
  }
  return bytes;
}

// Returns a baseline JPEG stream at quality 100. TJCS_RGB writes an Adobe segment; TJCS_YCbCr and TJCS_GRAY write JFIF.
inline std::string encode_jpeg(const std::vector<uint8_t>& rgb, int width, TJCS color_space) {
  const std::unique_ptr<void, decltype(&tj3Destroy)> encoder(tj3Init(TJINIT_COMPRESS), &tj3Destroy);
  tj3Set(encoder.get(), TJPARAM_QUALITY, 100);
  tj3Set(encoder.get(), TJPARAM_SUBSAMP, color_space == TJCS_GRAY ? TJSAMP_GRAY : TJSAMP_444);
  tj3Set(encoder.get(), TJPARAM_COLORSPACE, color_space);
  const int height = static_cast<int>(rgb.size()) / 3 / width;
  unsigned char* buffer = nullptr;
  size_t size = 0;
  const int status = tj3Compress8(encoder.get(), rgb.data(), width, 0, height, TJPF_RGB, &buffer, &size);
  const std::unique_ptr<unsigned char, decltype(&tj3Free)> buffer_owner(buffer, &tj3Free);
  if (status != 0) throw Failure("cannot encode a JPEG stream: {}", tj3GetErrorStr(encoder.get()));
  return {reinterpret_cast<const char*>(buffer), size};
}

}  // namespace cxrsev
