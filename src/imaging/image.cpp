#include "cxrsev/imaging/image.hpp"

#include "cxrsev/core/error.hpp"
#include "decoders.hpp"

namespace cxrsev {
namespace {

constexpr uint64_t max_image_file_bytes = 1000 * megabyte;
constexpr int64_t max_image_pixel_count = 100'000'000;

template <class Decode>
auto prefix_errors_with_path(const fs::path& path, Decode decode) {
  try {
    return decode();
  } catch (const InputError& error) {
    throw InputError("{}: {}", path.string(), error.what());
  }
}

// Returns enough leading bytes to detect the file's format.
std::string read_image_file_prefix(const fs::path& path) {
  const InputFile file(path);
  return file.read(0, std::min<uint64_t>(file.size(), 256));
}

void check_rendering_version(int rendering_version) {
  if (rendering_version < 1 || rendering_version > current_rendering_version) {
    throw InputError("the rendering version is {}, but this cxrsev supports 1 to {}", rendering_version,
                     current_rendering_version);
  }
}

}  // namespace

void check_image_size(int64_t height, int64_t width) {
  if (height < 1 || width < 1 || height > max_image_pixel_count / width) {
    throw InputError("an image of {} x {} is empty or exceeds the limit of {} pixels", width, height,
                     max_image_pixel_count);
  }
}

std::string read_image_bytes(const fs::path& path) { return read_file(path, max_image_file_bytes); }

Image decode_image(std::string_view bytes, const fs::path& path, int rendering_version) {
  check_rendering_version(rendering_version);
  return prefix_errors_with_path(path, [&] {
    return is_raster_image(bytes) ? decode_raster_image(bytes, rendering_version)
                                  : decode_dicom(bytes, rendering_version);
  });
}

Image read_image(const fs::path& path, int rendering_version) {
  return decode_image(read_image_bytes(path), path, rendering_version);
}

ImageMetadata read_image_metadata(const fs::path& path, int rendering_version) {
  check_rendering_version(rendering_version);
  const std::string prefix = read_image_file_prefix(path);
  if (!is_raster_image(prefix))
    return prefix_errors_with_path(path, [&] { return read_dicom_header(path, prefix, rendering_version).metadata; });
  const std::optional<ImageMetadata> header =
      prefix_errors_with_path(path, [&] { return read_raster_image_header(InputFile(path)); });
  return header ? *header : read_image(path, rendering_version).metadata;
}

ImageHeader read_image_header(const fs::path& path) {
  const std::string prefix = read_image_file_prefix(path);
  if (is_raster_image(prefix)) return {};
  return prefix_errors_with_path(path, [&] { return read_dicom_header(path, prefix, current_rendering_version); });
}

}  // namespace cxrsev
