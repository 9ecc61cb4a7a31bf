#include "cxrsev/imaging/image.hpp"

#include <nlohmann/json.hpp>

#include "cxrsev/core/json.hpp"
#include "cxrsev/formats/tables/csv.hpp"
#include "support/files.hpp"

namespace cxrsev {
namespace {

fs::path get_fixture_path(const std::string& name) { return get_source_path("tests/reference/images") / name; }

Pixels render_at_native_size(const Image& image) {
  return render_image(image, image.metadata.rows, image.metadata.columns);
}

int compute_max_difference(const Pixels& a, const Pixels& b) {
  int max_difference = a.size() == b.size() ? 0 : 256;
  for (size_t i = 0; i < std::min(a.size(), b.size()); ++i)
    max_difference = std::max(max_difference, std::abs(a[i] - b[i]));
  return max_difference;
}

TEST(RasterImage, AllFormatsDecodeToSamePixels) {
  Pixels expected;
  for (int i = 0; i < 24 * 32; ++i) expected.push_back(5 * (i % 32) + 4 * (i / 32));
  for (const std::string name : {"gray.png", "gray.bmp", "rgba.png", "palette.png", "16-bit.png", "12-in-16-bit.png",
                                 "16-bit.tif", "rotated.png", "rotated.jpg", "progressive.jpg"}) {
    EXPECT_LE(compute_max_difference(render_at_native_size(read_image(get_fixture_path(name))), expected),
              name.ends_with("jpg") ? 1 : 0)
        << name;
  }
  EXPECT_EQ(read_image(get_fixture_path("16-bit.png")).pixel_codes.back(), 247 * 257);
}

TEST(RasterImage, HeaderSizeMatchesDecodedSize) {
  for (const fs::path& file : list_files(get_fixture_path(""))) {
    const ImageMetadata expected = read_image(file).metadata;
    const ImageMetadata actual = read_image_metadata(file);
    EXPECT_EQ(std::tie(actual.format, actual.rows, actual.columns),
              std::tie(expected.format, expected.rows, expected.columns))
        << file;
  }
}

TEST(RasterImage, ReadsJpegSizeAfterLargeMetadataSegment) {
  const TemporaryDirectory temp_directory;
  const std::string comment_segment = "\xFF\xFE\xFF\xFF" + std::string(0xFFFF - 2, 'x');
  const fs::path file =
      temp_directory.write("a.jpg", read_file_contents(get_fixture_path("progressive.jpg")).insert(2, comment_segment));
  EXPECT_EQ(read_image_metadata(file).columns, 32);
}

TEST(RasterImage, ReadsSizeWithoutDecodingPixels) {
  const TemporaryDirectory temp_directory;
  for (const char* name : {"progressive.jpg", "gray.png", "noise.png"}) {
    const std::string bytes = read_file_contents(get_fixture_path(name));
    const fs::path truncated_file = temp_directory.write(name, bytes.substr(0, bytes.size() - 30));
    EXPECT_EQ(read_image_metadata(truncated_file).rows, read_image(get_fixture_path(name)).metadata.rows) << name;
    EXPECT_THAT(capture_error_message([&] { read_image_metadata(temp_directory.write(name, bytes.substr(0, 20))); }),
                HasSubstr(name));
  }
}

TEST(RasterImage, ResizeMatchesPillowWithinOneLevel) {
  const Image noise = read_image(get_fixture_path("noise.png"));
  for (const int image_size : {7, 24, 60}) {
    const Pixels pillow_pixels =
        render_at_native_size(read_image(get_fixture_path(fmt::format("noise-{}.png", image_size))));
    EXPECT_LE(compute_max_difference(render_image(noise, image_size, image_size), pillow_pixels), 1) << image_size;
  }
}

TEST(RasterImage, RejectsTruncatedFile) {
  for (const char* name : {"progressive.jpg", "rotated.jpg", "noise.png", "16-bit.tif", "gray.bmp"}) {
    const std::string bytes = read_file_contents(get_fixture_path(name));
    EXPECT_THAT(capture_error_message([&] { decode_image(bytes.substr(0, bytes.size() - 30), name); }),
                HasSubstr(name));
  }
  EXPECT_THAT(capture_error_message([] { decode_image("<html>Not found</html>", "x.png"); }),
              HasSubstr("not a DICOM, JPEG"));
}

TEST(RasterImage, RejectsOversizedImageFromHeader) {
  std::string bytes = read_file_contents(get_fixture_path("gray.png"));
  bytes[17] = bytes[21] = 1;
  EXPECT_THAT(capture_error_message([&] { decode_image(bytes, "x.png"); }), HasSubstr("exceeds the limit"));
}

TEST(RasterImage, RejectsPngChunkLongerThanFile) {
  std::string bytes = read_file_contents(get_fixture_path("gray.png"));
  EXPECT_EQ(decode_image(bytes + "trailing bytes after IEND", "x.png").metadata.columns, 32);
  bytes[bytes.find("IDAT") - 4] = '\xB8';
  EXPECT_THAT(capture_error_message([&] { decode_image(bytes, "x.png"); }), HasSubstr("a chunk declares"));
}

TEST(RealDicom, PixelsMatchPydicom) {
  SKIP_WITHOUT_REAL_DATA();
  const Json reference = read_json(get_source_path("tests/reference/dicom_thumbnails.json"));
  for (const auto& [name, expected] : reference.items()) {
    EXPECT_LE(
        compute_max_difference(render_image(read_image(get_test_data_directory() / "dicom" / name), 5, 5), expected), 1)
        << name;
  }
}

TEST(RealDicom, RsnaPixelsAreUnchanged) {
  SKIP_WITHOUT_REAL_DATA();
  for (const fs::path& file : list_files(get_test_data_directory() / "rsna-sample/stage_2_test_images")) {
    const Image image = read_image(file);
    EXPECT_TRUE(render_at_native_size(image) == Pixels(image.pixel_codes.begin(), image.pixel_codes.end()));
    EXPECT_GT(image.metadata.age, 0);
  }
}

}  // namespace
}  // namespace cxrsev
