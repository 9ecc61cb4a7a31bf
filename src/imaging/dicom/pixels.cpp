// Decodes the first frame of a DICOM file's PixelData.
#include <dcmtk/dcmdata/dcpixel.h>
#include <dcmtk/dcmdata/dcpixseq.h>
#include <dcmtk/dcmdata/dcpxitem.h>

#include <algorithm>

#include "cxrsev/core/error.hpp"
#include "dicom.hpp"

namespace cxrsev {
namespace {

// Returns the concatenated fragments of the first frame.
std::string read_first_frame_stream(DcmPixelData& pixel_data, int frame_count) {
  E_TransferSyntax syntax = EXS_Unknown;
  const DcmRepresentationParameter* parameter = nullptr;
  pixel_data.getOriginalRepresentationKey(syntax, parameter);
  DcmPixelSequence* fragments = nullptr;
  if (pixel_data.getEncapsulatedRepresentation(syntax, parameter, fragments).bad() || fragments == nullptr) {
    throw InputError("the transfer syntax is compressed, but PixelData is not encapsulated");
  }
  std::string stream;
  // Item 0 is the offset table, which may be empty, so a new frame is detected by its start-of-stream marker.
  for (unsigned long i = 1; i < fragments->card(); ++i) {
    DcmPixelItem* fragment = nullptr;
    Uint8* data = nullptr;
    if (fragments->getItem(fragment, i).bad() || fragment->getUint8Array(data).bad() || data == nullptr) continue;
    const std::string_view bytes(reinterpret_cast<const char*>(data), fragment->getLength());
    if (frame_count > 1 && !stream.empty() && bytes.starts_with(stream.substr(0, 3))) break;
    stream += bytes;
  }
  return stream;
}

// Returns 1 or 2, according to BitsAllocated.
size_t read_bytes_per_sample(DcmDataset& dataset, const ImageMetadata& metadata) {
  const double bits_allocated = read_dicom_number(dataset, DCM_BitsAllocated).value_or(0);
  if ((bits_allocated != 8 && bits_allocated != 16) || metadata.bits_stored > bits_allocated) {
    throw InputError(
        "BitsStored is {} and BitsAllocated is {}, expected BitsAllocated of 8 or 16 and at least BitsStored",
        metadata.bits_stored, bits_allocated);
  }
  return bits_allocated == 8 ? 1 : 2;
}

// Returns the number of bytes in a frame that has three samples for every pixel.
size_t get_color_frame_bytes(DcmDataset& dataset, const ImageMetadata& metadata) {
  return 3 * read_bytes_per_sample(dataset, metadata) * metadata.rows * metadata.columns;
}

// Returns the luma of native 4:2:2 data, which stores two pixels as Y, Y, Cb, Cr (PS3.3, C.7.6.3.1.2).
// A decompressor may have upsampled the chroma and kept the PhotometricInterpretation; the PixelData length detects
// that case.
Raster decode_native_422(DcmDataset& dataset, DcmPixelData& pixel_data, const ImageMetadata& metadata) {
  const size_t sample_bytes = read_bytes_per_sample(dataset, metadata);
  const size_t pixel_count = static_cast<size_t>(metadata.rows) * metadata.columns;
  const bool is_subsampled =
      pixel_data.getLength() / std::max(metadata.frame_count, 1) < get_color_frame_bytes(dataset, metadata);
  const size_t byte_count = sample_bytes * pixel_count * (is_subsampled ? 2 : 3);
  if (pixel_data.getLength() < byte_count) {
    throw InputError("PixelData is truncated: {} bytes, expected {}", pixel_data.getLength(), byte_count);
  }
  std::vector<uint16_t> words((byte_count + 1) / 2);
  if (const OFCondition status = pixel_data.getPartialValue(words.data(), 0, byte_count); status.bad()) {
    throw InputError("PixelData cannot be read ({})", status.text());
  }
  const auto* bytes = reinterpret_cast<const uint8_t*>(words.data());
  const size_t stride = read_dicom_number(dataset, DCM_PlanarConfiguration) == 1 ? 1 : 3;
  Raster raster{.height = metadata.rows, .width = metadata.columns, .pixel_codes = std::vector<uint16_t>(pixel_count)};
  for (size_t i = 0; i < pixel_count; ++i) {
    const size_t index = is_subsampled ? i / 2 * 4 + i % 2 : i * stride;
    raster.pixel_codes[i] = sample_bytes == 1 ? bytes[index] : words[index];
  }
  return raster;
}

// Decodes native, RLE and JPEG-LS data, and the JPEG processes that libjpeg-turbo is not used for.
Raster decode_with_dcmtk(DcmDataset& dataset, DcmPixelData& pixel_data, const ImageMetadata& metadata,
                         int channel_count, std::string& color_model) {
  const size_t sample_bytes = read_bytes_per_sample(dataset, metadata);
  const size_t pixel_count = static_cast<size_t>(metadata.rows) * metadata.columns;
  const size_t sample_count = pixel_count * channel_count;
  const size_t byte_count = sample_bytes * sample_count;
  if (!DcmXfer(dataset.getOriginalXfer()).usesEncapsulatedFormat() && pixel_data.getLength() < byte_count) {
    throw InputError("PixelData is truncated: {} bytes, expected {}", pixel_data.getLength(), byte_count);
  }
  std::vector<uint16_t> codes((byte_count + 1) / 2);
  Uint32 fragment = 0;
  OFString decoded_model;
  const OFCondition status =
      pixel_data.getUncompressedFrame(&dataset, 0, fragment, codes.data(), 2 * codes.size(), decoded_model);
  if (status.bad()) {
    throw InputError("PixelData in transfer syntax {} cannot be decoded ({})", metadata.transfer_syntax, status.text());
  }
  color_model = decoded_model.c_str();
  if (sample_bytes == 1) {
    const auto* byte_samples = reinterpret_cast<const uint8_t*>(codes.data());
    codes = std::vector<uint16_t>(byte_samples, byte_samples + sample_count);
  }
  if (channel_count == 3 && read_dicom_number(dataset, DCM_PlanarConfiguration) == 1) {
    const std::vector<uint16_t> planes = codes;
    for (size_t i = 0; i < sample_count; ++i) codes[i] = planes[i % 3 * pixel_count + i / 3];
  }
  return {.height = metadata.rows,
          .width = metadata.columns,
          .channel_count = channel_count,
          .pixel_codes = std::move(codes)};
}

// Discards the chroma channels of YBR data, since models take grayscale input.
void extract_luma_channel(Raster& raster) {
  for (size_t i = 0; i < raster.pixel_codes.size() / 3; ++i) raster.pixel_codes[i] = raster.pixel_codes[3 * i];
  raster.pixel_codes.resize(raster.pixel_codes.size() / 3);
  raster.channel_count = 1;
}

// Returns the first frame, with one sample per pixel if it is stored as YBR and otherwise `channel_count`.
Raster decode_first_frame(DcmDataset& dataset, DcmPixelData& pixel_data, const ImageMetadata& metadata,
                          int channel_count, int rendering_version) {
  const E_TransferSyntax syntax = dataset.getOriginalXfer();
  // Rendering version 1 passes 4:2:2 data to DCMTK if it is as long as a frame without subsampling.
  if (channel_count == 3 && metadata.photometric.ends_with("_422") && !DcmXfer(syntax).usesEncapsulatedFormat() &&
      (rendering_version >= 2 || pixel_data.getLength() < get_color_frame_bytes(dataset, metadata))) {
    return decode_native_422(dataset, pixel_data, metadata);
  }
  Raster raster;
  std::string color_model = metadata.photometric;
  if (syntax == EXS_JPEGProcess1) {
    const std::string stream = read_first_frame_stream(pixel_data, metadata.frame_count);
    raster = rendering_version >= 2 && metadata.photometric == "RGB" ? decode_rgb_jpeg(stream)
                                                                     : decode_jpeg(stream, channel_count);
    color_model = "RGB";
  } else if (syntax == EXS_JPEG2000 || syntax == EXS_JPEG2000LosslessOnly ||
             metadata.transfer_syntax.starts_with("1.2.840.10008.1.2.4.20")) {  // 201 to 203 are HTJ2K
    raster = decode_jpeg2000(read_first_frame_stream(pixel_data, metadata.frame_count));
  } else {
    raster = decode_with_dcmtk(dataset, pixel_data, metadata, channel_count, color_model);
    // Lossy 12-bit JPEG can overshoot a smaller BitsStored.
    if (syntax == EXS_JPEGProcess2_4 && !metadata.is_signed) raster.precision = 12;
  }
  if (raster.height != metadata.rows || raster.width != metadata.columns || raster.channel_count != channel_count) {
    throw InputError("the header declares {} x {} x {}, but PixelData contains {} x {} x {}", metadata.columns,
                     metadata.rows, channel_count, raster.width, raster.height, raster.channel_count);
  }
  if (color_model.starts_with("YBR_FULL")) extract_luma_channel(raster);
  return raster;
}

// Returns the stream's precision if a sample does not fit in BitsStored (PS3.5, 8.2.4), else BitsStored. Some encoders
// declare BitsAllocated as the precision, so the precision alone does not show that BitsStored is wrong.
int get_effective_bits_stored(const Raster& raster, const ImageMetadata& metadata) {
  if (raster.precision <= metadata.bits_stored) return metadata.bits_stored;
  const int offset = raster.is_signed && metadata.is_signed ? 1 << (metadata.bits_stored - 1) : 0;
  const auto exceeds_bits_stored = [&](uint16_t code) {
    return static_cast<uint16_t>(code + offset) >> metadata.bits_stored != 0;
  };
  return std::ranges::any_of(raster.pixel_codes, exceeds_bits_stored) ? raster.precision : metadata.bits_stored;
}

}  // namespace

void read_dicom_pixels(DcmDataset& dataset, Image& image, int rendering_version) {
  const ImageMetadata& metadata = image.metadata;
  const bool is_monochrome = metadata.photometric == "MONOCHROME1" || metadata.photometric == "MONOCHROME2";
  const int channel_count = is_monochrome ? 1 : 3;
  if ((!is_monochrome && metadata.photometric != "RGB" && !metadata.photometric.starts_with("YBR_")) ||
      read_dicom_number(dataset, DCM_SamplesPerPixel).value_or(1) != channel_count) {
    throw InputError("PhotometricInterpretation '{}' with SamplesPerPixel '{}' is not supported", metadata.photometric,
                     read_dicom_text(dataset, DCM_SamplesPerPixel));
  }
  if (metadata.bits_stored < 1 || metadata.bits_stored > 16) {
    throw InputError("BitsStored is {}, expected 1 to 16", metadata.bits_stored);
  }
  DcmElement* element = nullptr;
  dataset.findAndGetElement(DCM_PixelData, element);
  auto* pixel_data = dynamic_cast<DcmPixelData*>(element);
  if (pixel_data == nullptr) throw InputError("PixelData has the wrong value representation");

  Raster raster = decode_first_frame(dataset, *pixel_data, metadata, channel_count, rendering_version);
  if (rendering_version >= 2) image.metadata.bits_stored = get_effective_bits_stored(raster, metadata);

  const E_TransferSyntax syntax = dataset.getOriginalXfer();
  const int mask = (1 << metadata.bits_stored) - 1;
  const int high_bit = static_cast<int>(std::clamp(read_dicom_number(dataset, DCM_HighBit).value_or(0), 0.0, 15.0));
  const int shift = DcmXfer(syntax).usesEncapsulatedFormat() ? 0 : std::max(0, high_bit + 1 - metadata.bits_stored);
  if (syntax != EXS_JPEGProcess1 || metadata.bits_stored < 8) {  // baseline JPEG has no bits beyond 8 to clear
    for (uint16_t& code : raster.pixel_codes) code = (code >> shift) & mask;
  }
  image.channel_count = raster.channel_count;
  image.pixel_codes = std::move(raster.pixel_codes);
}

}  // namespace cxrsev
