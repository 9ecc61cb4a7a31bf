// Decodes an image file to grayscale pixels and header metadata. Every command reads images through this header.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cxrsev/core/io/files.hpp"
#include "cxrsev/core/version.hpp"
#include "cxrsev/formats/artifacts/image_cache.hpp"
#include "cxrsev/formats/tables/boxes.hpp"

namespace cxrsev {

// Increment this whenever the decoded pixels of any file change, and keep the old behavior under the old version:
// inference uses the rendering version that the model was trained with. Version 2 added reorientation, shutters, black
// padding, outlier rejection, and the corrections to the bit depth and color space of compressed DICOM files.
constexpr int current_rendering_version = 2;

// Lists the operations that map stored pixels to the standard orientation, in which the patient's left is on the right
// and the head is at the top. They apply in the order of the members.
struct Reorientation {
  bool transpose = false;
  bool flip_horizontal = false;
  bool flip_vertical = false;

  bool operator==(const Reorientation&) const = default;
  bool is_identity() const { return *this == Reorientation{}; }
};

// Holds non-identifying header fields. Do not add a name, a date or any other identifying tag.
struct ImageMetadata {
  std::string format;  // "dicom", "jpeg" or "raster"
  int rows = 0;        // DICOM's Rows and Columns: the height and width, after `reorientation`
  int columns = 0;
  int frame_count = 1;
  int bits_stored = 8;
  bool is_signed = false;
  std::string transfer_syntax;
  std::string photometric;
  std::string modality;
  std::string view;
  std::string sex;
  std::optional<double> age;  // years
  // BodyPartExamined, else AnatomicRegionSequence. Normalize it with get_image_domain() before storing it.
  std::string body_part;
  Reorientation reorientation;

  int get_stored_rows() const { return reorientation.transpose ? columns : rows; }
  int get_stored_columns() const { return reorientation.transpose ? rows : columns; }
};

// Holds the first frame in standard orientation, with the lookup table that maps it to display intensities.
struct Image {
  ImageMetadata metadata;
  int channel_count = 1;              // 3 for interleaved RGB
  std::vector<uint16_t> pixel_codes;  // masked to the stored bits, in two's complement where signed
  std::vector<float> display_lut;     // for each code, from 0 (black) to 255 (white); bone is white
  std::string transform_description;  // human-readable summary of the applied transforms
  Pixels shutter_mask;  // empty, or nonzero at each pixel that a display shutter hides, which renders as black

  // Returns `code` as an integer, sign-extended if the image is signed.
  int get_stored_value(int code) const {
    const int sign_bit = metadata.is_signed ? 1 << (metadata.bits_stored - 1) : 0;
    return (code ^ sign_bit) - sign_bit;
  }
};

std::string read_image_bytes(const fs::path& path);
// Decodes the file contents `bytes`; `path` is used only in error messages. Throws InputError if the data is corrupt or
// `rendering_version` is outside 1 to `current_rendering_version`.
Image decode_image(std::string_view bytes, const fs::path& path, int rendering_version = current_rendering_version);
Image read_image(const fs::path& path, int rendering_version = current_rendering_version);
// Reads only the header of a DICOM, PNG or JPEG file, so corrupt pixel data goes unnoticed. `bits_stored` is valid
// only for DICOM.
ImageMetadata read_image_metadata(const fs::path& path, int rendering_version = current_rendering_version);

// These map a mask between a file's stored orientation and that of its decoded image. `pixels` covers the whole image
// at any resolution and has `width` columns. If `metadata.reorientation.transpose` is set, the result has `width` rows.
Pixels to_standard_orientation(Pixels pixels, int width, const ImageMetadata& metadata);
Pixels to_stored_orientation(Pixels pixels, int width, const ImageMetadata& metadata);
// These map a box, whose coordinates are pixels of the full-size image.
Box to_standard_orientation(Box box, const ImageMetadata& metadata);
Box to_stored_orientation(Box box, const ImageMetadata& metadata);

// Returns `image` as 8-bit grayscale of shape [height, width]. Resampling uses Pillow's antialiased bilinear filter,
// and rounds only once, at the end.
Pixels render_image(const Image& image, int height, int width);

LibraryVersions get_imaging_versions();

}  // namespace cxrsev
