// Decodes JPEG 2000 streams with OpenJPEG.
#include <openjpeg.h>

#include <algorithm>
#include <memory>

#include "cxrsev/core/error.hpp"
#include "cxrsev/core/text.hpp"
#include "imaging/decoders.hpp"

namespace cxrsev {
namespace {

template <class T>
using OpenJpegHandle = std::unique_ptr<T, void (*)(T*)>;

struct ByteStreamCursor {
  std::string_view bytes;
  size_t offset = 0;
};

OpenJpegHandle<opj_stream_t> open_jpeg2000_stream(ByteStreamCursor& cursor) {
  OpenJpegHandle<opj_stream_t> stream(opj_stream_default_create(OPJ_TRUE), &opj_stream_destroy);
  opj_stream_set_user_data(stream.get(), &cursor, nullptr);
  opj_stream_set_user_data_length(stream.get(), cursor.bytes.size());
  opj_stream_set_read_function(stream.get(), [](void* buffer, OPJ_SIZE_T byte_count, void* data) {
    auto& [bytes, offset] = *static_cast<ByteStreamCursor*>(data);
    if (offset >= bytes.size()) return static_cast<OPJ_SIZE_T>(-1);
    const size_t copied_count = bytes.copy(static_cast<char*>(buffer), byte_count, offset);
    offset += copied_count;
    return copied_count;
  });
  opj_stream_set_skip_function(stream.get(), [](OPJ_OFF_T byte_count, void* data) {
    static_cast<ByteStreamCursor*>(data)->offset += byte_count;
    return byte_count;
  });
  opj_stream_set_seek_function(stream.get(), [](OPJ_OFF_T offset, void* data) -> OPJ_BOOL {
    static_cast<ByteStreamCursor*>(data)->offset = offset;
    return OPJ_TRUE;
  });
  return stream;
}

}  // namespace

Raster decode_jpeg2000(std::string_view stream) {
  // DICOM requires a raw codestream, but some writers wrap it in a JP2 file.
  const bool is_raw_codestream = stream.starts_with("\xFF\x4F");
  const OpenJpegHandle<opj_codec_t> codec(opj_create_decompress(is_raw_codestream ? OPJ_CODEC_J2K : OPJ_CODEC_JP2),
                                          &opj_destroy_codec);
  std::string error_log;
  opj_set_error_handler(
      codec.get(), [](const char* message, void* data) { *static_cast<std::string*>(data) += message; }, &error_log);
  const auto check_status = [&](OPJ_BOOL succeeded) {
    if (succeeded == OPJ_FALSE) {
      throw InputError("the JPEG 2000 data is corrupt ({})", trim(split_text(error_log, '\n').front()));
    }
  };
  opj_dparameters_t parameters;
  opj_set_default_decoder_parameters(&parameters);
  check_status(opj_setup_decoder(codec.get(), &parameters));
  check_status(opj_decoder_set_strict_mode(codec.get(), OPJ_TRUE));

  ByteStreamCursor cursor{.bytes = stream};
  const OpenJpegHandle<opj_stream_t> input = open_jpeg2000_stream(cursor);
  opj_image_t* header = nullptr;
  const OPJ_BOOL has_header = opj_read_header(input.get(), codec.get(), &header);
  const OpenJpegHandle<opj_image_t> image(header, &opj_image_destroy);
  check_status(has_header);
  const auto check_components = [&] {
    const std::span components(image->comps, image->numcomps);
    const auto is_supported = [&](const opj_image_comp_t& component) {
      return component.prec <= 16 && component.w == components[0].w && component.h == components[0].h;
    };
    if (components.empty() || components.size() > 3 || !std::ranges::all_of(components, is_supported)) {
      throw InputError("JPEG 2000 data with subsampling, over 3 components or over 16 bits is not supported");
    }
    check_image_size(components[0].h, components[0].w);
  };
  check_components();
  check_status(opj_decode(codec.get(), input.get(), image.get()));
  check_components();  // decoding a JP2 palette changes the components

  const size_t channel_count = image->numcomps;
  const size_t pixel_count = static_cast<size_t>(image->comps[0].h) * image->comps[0].w;
  std::vector<uint16_t> codes(pixel_count * channel_count);
  for (size_t channel = 0; channel < channel_count; ++channel) {
    for (size_t i = 0; i < pixel_count; ++i) codes[i * channel_count + channel] = image->comps[channel].data[i];
  }
  return {.height = static_cast<int>(image->comps[0].h),
          .width = static_cast<int>(image->comps[0].w),
          .channel_count = static_cast<int>(channel_count),
          .pixel_codes = std::move(codes),
          .precision = static_cast<int>(image->comps[0].prec),
          .is_signed = image->comps[0].sgnd != 0};
}

}  // namespace cxrsev
