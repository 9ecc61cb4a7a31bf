#include "cxrsev/formats/artifacts/image_cache.hpp"

#include "support/files.hpp"

namespace cxrsev {
namespace {

class ImageCacheWithTwoImages : public testing::Test {
 protected:
  void SetUp() override {
    ImageCache cache(temp_directory.path(), 2, 1);
    ImageCache::Writer writer(cache);
    writer.add(hash_bytes("a"), {1, 2, 3, 4});
    writer.add(hash_bytes("b"), {5, 6, 7, 8});
    writer.commit();
    segment = list_files(temp_directory.path()).at(0);
  }

  Pixels read_cached_pixels(const char* source, int image_size = 2, int rendering_version = 1) const {
    const auto image = ImageCache(temp_directory.path(), image_size, rendering_version).find(hash_bytes(source));
    Pixels pixels(image ? 4 : 0);
    if (image) image->read(pixels);
    return pixels;
  }

  TemporaryDirectory temp_directory;
  fs::path segment;
};

TEST_F(ImageCacheWithTwoImages, KeysImagesBySourceHashSizeAndRenderingVersion) {
  EXPECT_THAT(read_cached_pixels("b"), ElementsAre(5, 6, 7, 8));
  EXPECT_TRUE(read_cached_pixels("c").empty());
  EXPECT_TRUE(read_cached_pixels("b", 3, 1).empty());
  EXPECT_TRUE(read_cached_pixels("b", 2, 2).empty());
}

TEST_F(ImageCacheWithTwoImages, NeverReturnsCorruptImage) {
  const std::string original_bytes = read_file_contents(segment);
  for (size_t offset = 0; offset < original_bytes.size(); ++offset) {
    std::string corrupt_bytes = original_bytes;
    corrupt_bytes[offset] ^= 1;
    write_file(segment, corrupt_bytes);
    EXPECT_EQ(read_cached_pixels("a").empty(), offset < 4 || offset >= 8) << "byte " << offset;
    write_file(segment, original_bytes.substr(0, offset));
    EXPECT_TRUE(read_cached_pixels("a").empty()) << offset << " bytes";
  }
}

}  // namespace
}  // namespace cxrsev
