// Tests the changes in rendering version 2, and that version 1 still produces its original pixels.
#include "cxrsev/imaging/image.hpp"
#include "support/dicom.hpp"
#include "support/image_encoders.hpp"

namespace cxrsev {
namespace {

using testing::Each;

Pixels render_bytes(const std::string& bytes, int rendering_version = current_rendering_version) {
  const Image image = decode_image(bytes, "x", rendering_version);
  return render_image(image, image.metadata.rows, image.metadata.columns);
}

DicomAttributes merge_attributes(DicomAttributes overrides, const DicomAttributes& defaults) {
  overrides.insert(defaults.begin(), defaults.end());
  return overrides;
}

const DicomAttributes eight_bit_attributes{{"BitsAllocated", "8"}, {"BitsStored", "8"}, {"HighBit", "7"}};
const DicomAttributes color_attributes =
    merge_attributes({{"SamplesPerPixel", "3"}, {"PlanarConfiguration", "0"}}, eight_bit_attributes);
// Maps 0 to 510 onto 0 to 255.
const DicomAttributes half_gain_window{
    {"WindowCenter", "255"}, {"WindowWidth", "510"}, {"VOILUTFunction", "LINEAR_EXACT"}};

TEST(Rendering, RejectsUnknownVersion) {
  const std::string bytes = encode_dicom({}, {1, 2, 3, 4});
  for (const int rendering_version : {0, current_rendering_version + 1}) {
    EXPECT_THAT(capture_error_message([&] { decode_image(bytes, "x", rendering_version); }),
                HasSubstr("rendering version"));
  }
}

TEST(Rendering, OrdinaryFilesAreIdenticalInBothVersions) {
  for (const fs::path& file : list_files(get_source_path("tests/reference/images"))) {
    EXPECT_EQ(render_bytes(read_file_contents(file), 1), render_bytes(read_file_contents(file), 2)) << file;
  }
  const std::string dicom =
      encode_dicom(merge_attributes({{"PatientOrientation", ""}}, eight_bit_attributes), {0, 9, 90, 200});
  for (const int rendering_version : {1, 2})
    EXPECT_THAT(render_bytes(dicom, rendering_version), ElementsAre(0, 9, 90, 200));
}

TEST(LookupTable, EmptyItemIsIgnored) {
  for (const std::string sequence : {"VOILUTSequence", "ModalityLUTSequence"}) {
    for (const DicomAttributes& item :
         {DicomAttributes{{sequence + ".LUTDescriptor", ""}, {sequence + ".LUTData", ""}},
          DicomAttributes{{sequence + ".LUTDescriptor", R"(4096\0\16)"}, {sequence + ".LUTData", ""}},
          DicomAttributes{{sequence + ".LUTExplanation", "NONE"}}}) {
      EXPECT_THAT(render_bytes(encode_dicom(merge_attributes(item, half_gain_window), {0, 20, 200, 400})),
                  ElementsAre(0, 10, 100, 200));
    }
  }
}

TEST(LookupTable, CompleteTableAppliesAndTruncatedTableIsRejected) {
  DicomAttributes attributes{{"VOILUTSequence.LUTDescriptor", R"(4\0\8)"}, {"VOILUTSequence.LUTData", R"(9\7\5\3)"}};
  EXPECT_THAT(render_bytes(encode_dicom(attributes, {0, 1, 2, 3})), ElementsAre(9, 7, 5, 3));
  attributes["VOILUTSequence.LUTData"] = "9";
  EXPECT_THAT(capture_error_message([&] { render_bytes(encode_dicom(attributes, {0, 1, 2, 3})); }),
              HasSubstr("1 of its 4"));
}

TEST(Ybr422, NativeDataGivesLuma) {
  DicomAttributes attributes = merge_attributes({{"PhotometricInterpretation", "YBR_FULL_422"}}, color_attributes);
  std::vector<uint16_t> subsampled_values{10, 20, 100, 150, 30, 40, 110, 160};
  const std::vector<uint16_t> upsampled_values{10, 100, 150, 20, 100, 150, 30, 110, 160, 40, 110, 160};
  EXPECT_THAT(render_bytes(encode_dicom(attributes, subsampled_values)), ElementsAre(10, 20, 30, 40));
  EXPECT_THAT(render_bytes(encode_dicom(attributes, upsampled_values)), ElementsAre(10, 20, 30, 40));
  EXPECT_THAT(capture_error_message([&] { render_bytes(encode_dicom(attributes, {1, 2, 3, 4})); }),
              HasSubstr("4 bytes, expected 8"));
  attributes["NumberOfFrames"] = "2";
  subsampled_values.resize(16, 99);
  EXPECT_THAT(render_bytes(encode_dicom(attributes, subsampled_values)), ElementsAre(10, 20, 30, 40));
}

TEST(Jpeg2000, StreamPrecisionOverridesBitsStored) {
  const std::string bytes = encapsulate_dicom(merge_attributes({{"BitsStored", "8"}}, half_gain_window),
                                              encode_jpeg2000({0, 200, 300, 500}, 2, 12, false), EXS_JPEG2000);
  EXPECT_THAT(render_bytes(bytes), ElementsAre(0, 100, 150, 250));
  EXPECT_THAT(render_bytes(bytes, 1), ElementsAre(0, 100, 22, 122));
}

TEST(Jpeg2000, PreservesSignedValuesForAnyBitsStored) {
  for (const std::vector<int>& expected : {std::vector{-2048, -1, 0, 2047}, {-2000, 0, 5, 3000}, {-9000, 0, 5, 7}}) {
    const Image image = decode_image(
        encapsulate_dicom({{"PixelRepresentation", "1"}}, encode_jpeg2000(expected, 2, 16, true), EXS_JPEG2000), "x");
    std::vector<int> actual;
    for (const uint16_t code : image.pixel_codes) actual.push_back(image.get_stored_value(code));
    EXPECT_EQ(actual, expected);
  }
}

TEST(Jpeg2000, BitsStoredAppliesIfEverySampleFits) {
  const std::string stream = encode_jpeg2000({10, 20, 30, 40}, 2, 16, false);
  EXPECT_THAT(render_bytes(encapsulate_dicom({{"BitsStored", "8"}}, stream, EXS_JPEG2000)),
              ElementsAre(10, 20, 30, 40));
}

class RgbJpeg : public testing::Test {
 protected:
  static Pixels make_rgb(int red, int green, int blue) {
    Pixels rgb;
    for (int i = 0; i < 4; ++i) {
      for (const int sample : {red, green, blue}) rgb.push_back(sample);
    }
    return rgb;
  }

  // Removes the JFIF or Adobe segment and numbers the components, so that the stream does not declare the color space.
  static std::string remove_color_space(std::string stream) {
    stream.erase(2, 2 + static_cast<uint8_t>(stream[5]));
    for (size_t i = 0; i < 3; ++i) {
      stream[stream.find("\xFF\xC0") + 10 + 3 * i] = stream[stream.find("\xFF\xDA") + 5 + 2 * i] =
          static_cast<char>(i + 1);
    }
    return stream;
  }

  static int get_luma(const std::string& stream, const std::string& photometric,
                      int rendering_version = current_rendering_version) {
    const DicomAttributes attributes = merge_attributes({{"PhotometricInterpretation", photometric}}, color_attributes);
    return render_bytes(encapsulate_dicom(attributes, stream, EXS_JPEGProcess1), rendering_version).front();
  }
};

TEST_F(RgbJpeg, UndeclaredColorSpaceFollowsPhotometricInterpretation) {
  const Pixels rgb = make_rgb(140, 100, 160);
  constexpr double luma = 0.299 * 140 + 0.587 * 100 + 0.114 * 160;
  const std::string untransformed_stream = remove_color_space(encode_jpeg(rgb, 2, TJCS_RGB));
  EXPECT_NEAR(get_luma(untransformed_stream, "RGB"), luma, 1);
  EXPECT_NEAR(get_luma(untransformed_stream, "RGB", 1), 140, 1);  // red was read as Y
  EXPECT_NEAR(get_luma(remove_color_space(encode_jpeg(rgb, 2, TJCS_YCbCr)), "YBR_FULL_422"), luma, 1);
}

TEST_F(RgbJpeg, DeclaredColorSpaceTakesPrecedence) {
  for (const TJCS color_space : {TJCS_RGB, TJCS_YCbCr}) {
    for (const char* photometric : {"RGB", "YBR_FULL"}) {
      EXPECT_EQ(get_luma(encode_jpeg(make_rgb(30, 30, 30), 2, color_space), photometric), 30);
    }
  }
}

TEST_F(RgbJpeg, EqualComponentsAreRgbDespiteJfifSegment) {
  const Pixels rgb = make_rgb(30, 30, 30);
  const std::string jfif_segment = encode_jpeg(rgb, 2, TJCS_YCbCr).substr(2, 18);
  EXPECT_EQ(get_luma(remove_color_space(encode_jpeg(rgb, 2, TJCS_RGB)).insert(2, jfif_segment), "RGB"), 30);
}

// Returns the rows of a uniformly bright 5 x 5 image, with '#' for each black pixel.
Strings render_shutter_as_text(const DicomAttributes& shutter, int rendering_version = current_rendering_version) {
  const DicomAttributes attributes =
      merge_attributes(shutter, merge_attributes({{"Rows", "5"}, {"Columns", "5"}}, half_gain_window));
  const Pixels pixels = render_bytes(encode_dicom(attributes, std::vector<uint16_t>(25, 200)), rendering_version);
  Strings rows(5);
  for (size_t i = 0; i < pixels.size(); ++i) rows[i / 5] += pixels[i] == 0 ? '#' : '.';
  return rows;
}

const DicomAttributes rectangular_shutter{{"ShutterShape", "RECTANGULAR"},
                                          {"ShutterLeftVerticalEdge", "2"},
                                          {"ShutterRightVerticalEdge", "9"},
                                          {"ShutterUpperHorizontalEdge", "0"},
                                          {"ShutterLowerHorizontalEdge", "3"}};
const DicomAttributes circular_shutter{
    {"ShutterShape", "CIRCULAR"}, {"CenterOfCircularShutter", R"(3\2)"}, {"RadiusOfCircularShutter", "2"}};

TEST(Shutter, RectangleIsBlackInEitherPolarity) {
  for (const char* photometric : {"MONOCHROME1", "MONOCHROME2"}) {
    EXPECT_THAT(
        render_shutter_as_text(merge_attributes({{"PhotometricInterpretation", photometric}}, rectangular_shutter)),
        ElementsAre("#....", "#....", "#....", "#####", "#####"));
  }
  EXPECT_THAT(render_shutter_as_text(rectangular_shutter, 1), Each("....."));
}

TEST(Shutter, CircleFollowsPixelAspectRatio) {
  EXPECT_THAT(render_shutter_as_text(circular_shutter), ElementsAre("#.###", "...##", "....#", "...##", "#.###"));
  EXPECT_THAT(render_shutter_as_text(merge_attributes({{"PixelAspectRatio", R"(2\1)"}}, circular_shutter)),
              ElementsAre("#####", "#.###", "....#", "#.###", "#####"));
}

TEST(Shutter, PolygonVerticesAreRowThenColumn) {
  EXPECT_THAT(
      render_shutter_as_text({{"ShutterShape", "POLYGONAL"}, {"VerticesOfThePolygonalShutter", R"(1\2\1\5\4\5)"}}),
      ElementsAre("#....", "##...", "###..", "####.", "#####"));
}

TEST(Shutter, ShapesIntersectAndMoveWithReorientation) {
  DicomAttributes attributes = merge_attributes(rectangular_shutter, circular_shutter);
  attributes["ShutterShape"] = R"(RECTANGULAR\CIRCULAR)";
  attributes["PatientOrientation"] = R"(R\F)";
  EXPECT_THAT(render_shutter_as_text(attributes), ElementsAre("###.#", "##..#", "#...#", "#####", "#####"));
}

TEST(Shutter, FunctionalGroupApplies) {
  DicomAttributes attributes;
  for (const auto& [keyword, value] : rectangular_shutter) {
    attributes["SharedFunctionalGroupsSequence.FrameDisplayShutterSequence." + keyword] = value;
  }
  EXPECT_THAT(render_shutter_as_text(attributes), ElementsAre("#....", "#....", "#....", "#####", "#####"));
}

TEST(Shutter, InvalidShapeIsIgnored) {
  for (const char* left_edge : {"", "x", "7", "20", "99999999999"}) {
    EXPECT_THAT(render_shutter_as_text(merge_attributes({{"ShutterLeftVerticalEdge", left_edge}}, rectangular_shutter)),
                Each("....."));
  }
  EXPECT_THAT(render_shutter_as_text(merge_attributes({{"RadiusOfCircularShutter", "0"}}, circular_shutter)),
              Each("....."));
}

TEST(Shutter, HiddenPixelsAffectNeitherRangeNorResizedImage) {
  DicomAttributes attributes = merge_attributes({{"Columns", "3"}}, rectangular_shutter);
  EXPECT_THAT(render_bytes(encode_dicom(attributes, {4000, 100, 200, 0, 300, 600})),
              ElementsAre(0, 0, 51, 0, 102, 255));
  attributes = merge_attributes(attributes, eight_bit_attributes);
  EXPECT_EQ(render_image(decode_image(encode_dicom(attributes, {255, 10, 20, 255, 30, 40}), "x"), 4, 4),
            render_image(decode_image(encode_dicom(attributes, {0, 10, 20, 0, 30, 40}), "x"), 4, 4));
}

TEST(Padding, IsBlackUnderWindow) {
  DicomAttributes attributes = merge_attributes({{"PixelPaddingValue", "4095"}}, half_gain_window);
  const std::vector<uint16_t> values{20, 3999, 4000, 4095};
  EXPECT_THAT(render_bytes(encode_dicom(attributes, values)), ElementsAre(10, 255, 255, 0));
  EXPECT_THAT(render_bytes(encode_dicom(attributes, values), 1), ElementsAre(10, 255, 255, 255));
  attributes["PixelPaddingRangeLimit"] = "4000";
  EXPECT_THAT(render_bytes(encode_dicom(attributes, values)), ElementsAre(10, 255, 0, 0));
}

TEST(Padding, IsBlackInMonochrome1AndWithoutWindow) {
  const std::string bytes =
      encode_dicom({{"PixelPaddingValue", "0"}, {"PhotometricInterpretation", "MONOCHROME1"}}, {0, 100, 200, 600});
  EXPECT_THAT(render_bytes(bytes), ElementsAre(0, 255, 204, 0));
  EXPECT_THAT(render_bytes(bytes, 1), ElementsAre(255, 255, 204, 0));
}

TEST(Padding, SignedValueMayHaveEitherRepresentation) {
  DicomAttributes attributes =
      merge_attributes({{"PixelRepresentation", "1"}, {"PhotometricInterpretation", "MONOCHROME1"}}, half_gain_window);
  const std::vector<uint16_t> values{static_cast<uint16_t>(-2000), 0, 110, 310};
  for (const char* padding : {"-2000", "63536", "2096"}) {
    attributes["PixelPaddingValue"] = padding;
    EXPECT_THAT(render_bytes(encode_dicom(attributes, values)), ElementsAre(0, 255, 200, 100)) << padding;
  }
  attributes["PixelPaddingValue"] = "-32768";  // outside the stored range, although its low 12 bits are 0
  EXPECT_THAT(render_bytes(encode_dicom(attributes, values)), ElementsAre(255, 255, 200, 100));
}

// Returns a 32 x 32 ramp from 0 to 4092, multiplied by `scale`.
std::vector<uint16_t> make_12_bit_ramp(int scale = 1) {
  std::vector<uint16_t> values;
  for (int i = 0; i < 1024; ++i) values.push_back(scale * (4 * i - i % 3));
  return values;
}

TEST(BitDepth, LeftShiftDoesNotChangeImage) {
  for (const char* extension : {".png", ".tif"}) {
    const Pixels expected = render_bytes(encode_raster(make_12_bit_ramp(), 32, extension));
    EXPECT_EQ(expected.back(), 255);
    for (const int scale : {2, 4, 8, 16}) {
      EXPECT_EQ(render_bytes(encode_raster(make_12_bit_ramp(scale), 32, extension)), expected) << scale;
    }
  }
  EXPECT_EQ(render_bytes(encode_raster(make_12_bit_ramp(8), 32, ".png"), 1).back(), 127);
}

TEST(BitDepth, HotPixelsAreWhiteAndChangeNoOtherPixel) {
  for (const auto& [scale, hot_value] : {std::pair{1, 65535}, {1, 8191}, {8, 65535}}) {
    for (const int hot_count : {1, 10}) {
      std::vector<uint16_t> values = make_12_bit_ramp(scale);
      Pixels expected = render_bytes(encode_raster(values, 32, ".png"));
      std::fill_n(values.begin(), hot_count, hot_value);
      std::fill_n(expected.begin(), hot_count, 255);
      EXPECT_EQ(render_bytes(encode_raster(values, 32, ".png")), expected) << hot_value;
    }
  }
  std::vector<uint16_t> values = make_12_bit_ramp();
  values.front() = 65535;
  EXPECT_EQ(render_bytes(encode_raster(values, 32, ".png"), 1).back(), 16);
}

TEST(BitDepth, BrightRegionIsNotAnOutlier) {
  std::vector<uint16_t> values = make_12_bit_ramp();
  std::fill_n(values.begin(), 11, 65535);
  EXPECT_EQ(decode_image(encode_raster(values, 32, ".png"), "x").metadata.bits_stored, 16);
}

TEST(BitDepth, HotPixelDoesNotDarkenDicomWithoutWindow) {
  for (const char* representation : {"0", "1"}) {
    const DicomAttributes attributes{
        {"Rows", "32"}, {"Columns", "32"}, {"BitsStored", "16"}, {"PixelRepresentation", representation}};
    std::vector<uint16_t> values = make_12_bit_ramp();
    Pixels expected = render_bytes(encode_dicom(attributes, values));
    values[1] = 32767;
    expected[1] = 255;
    EXPECT_EQ(render_bytes(encode_dicom(attributes, values)), expected);
    EXPECT_EQ(render_bytes(encode_dicom(attributes, values), 1).back(), 32);
  }
}

}  // namespace
}  // namespace cxrsev
