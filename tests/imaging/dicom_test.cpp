#include "support/dicom.hpp"
#include "cxrsev/imaging/identifiers.hpp"
#include "cxrsev/imaging/writers.hpp"

namespace cxrsev {
namespace {

Image read_2x2_dicom(const std::vector<uint16_t>& values, const DicomAttributes& attributes) {
  const TemporaryDirectory temp_directory;
  return read_image(write_dicom(temp_directory / "x.dcm", attributes, values));
}

Pixels render_2x2_dicom(const std::vector<uint16_t>& values, const DicomAttributes& attributes) {
  return render_image(read_2x2_dicom(values, attributes), 2, 2);
}

TEST(Dicom, UsesMinMaxExcludingPaddingWithoutWindow) {
  EXPECT_THAT(render_2x2_dicom({100, 200, 300, 600}, {}), ElementsAre(0, 51, 102, 255));
  EXPECT_THAT(render_2x2_dicom({100, 200, 600, 4095}, {{"PixelPaddingValue", "4095"}}), ElementsAre(0, 51, 255, 0));
  EXPECT_THAT(render_2x2_dicom({7, 7, 7, 7}, {}), ElementsAre(0, 0, 0, 0));
}

TEST(Dicom, AppliesFirstWindowAfterUnroundedRescale) {
  const DicomAttributes attributes{{"RescaleSlope", "0.001"},
                                   {"RescaleIntercept", "-1"},
                                   {"WindowCenter", "0.5\\9"},
                                   {"WindowWidth", "1\\9"},
                                   {"VOILUTFunction", "LINEAR_EXACT"}};
  EXPECT_THAT(render_2x2_dicom({900, 1200, 1800, 2100}, attributes), ElementsAre(0, 51, 204, 255));
  EXPECT_THAT(render_2x2_dicom({0, 100, 125, 999},
                               {{"WindowCenter", "100"}, {"WindowWidth", "100"}, {"VOILUTFunction", "SIGMOID"}}),
              ElementsAre(5, 128, 186, 255));
}

TEST(Dicom, Monochrome1IsInvertedExactlyOnce) {
  for (const char* shape : {"INVERSE", "IDENTITY"}) {
    EXPECT_THAT(render_2x2_dicom({0, 100, 400, 500},
                                 {{"PhotometricInterpretation", "MONOCHROME1"}, {"PresentationLUTShape", shape}}),
                ElementsAre(255, 204, 51, 0));
  }
}

TEST(Dicom, StoredBitsAreMaskedShiftedAndSignExtended) {
  const Image image = read_2x2_dicom({0xAFFF, 0x5800, 0xF001, 0}, {{"PixelRepresentation", "1"}});
  EXPECT_EQ(image.get_stored_value(image.pixel_codes[0]), -1);
  EXPECT_EQ(image.get_stored_value(image.pixel_codes[1]), -2048);
  EXPECT_EQ(image.get_stored_value(image.pixel_codes[2]), 1);
  EXPECT_THAT(read_2x2_dicom({0x10, 0x2F, 0, 0}, {{"HighBit", "15"}}).pixel_codes, ElementsAre(1, 2, 0, 0));
}

TEST(Dicom, InterleavesPlanarColor) {
  const Image image =
      read_2x2_dicom({1, 2, 3, 4, 11, 12, 13, 14, 21, 22, 23, 24},
                     {{"PhotometricInterpretation", "RGB"}, {"SamplesPerPixel", "3"}, {"PlanarConfiguration", "1"}});
  EXPECT_THAT(image.pixel_codes, ElementsAre(1, 11, 21, 2, 12, 22, 3, 13, 23, 4, 14, 24));
}

TEST(Dicom, ConvertsAgeToYears) {
  for (const auto& [text, years] : std::map<std::string, double>{{"38", 38}, {"038Y", 38}, {"006M", 0.5}}) {
    EXPECT_EQ(read_2x2_dicom({0, 0, 0, 0}, {{"PatientAge", text}}).metadata.age, years);
  }
}

TEST(Dicom, ErrorsNameTheAttribute) {
  const std::map<DicomAttributes, std::string> expected_messages{
      {{{"Rows", "3"}}, "PixelData is truncated"},
      {{{"Rows", "60000"}, {"Columns", "60000"}}, "exceeds the limit"},
      {{{"PhotometricInterpretation", "PALETTE COLOR"}}, "PALETTE COLOR"},
      {{{"BitsStored", "32"}}, "BitsStored is 32"},
      {{{"RescaleSlope", "0"}}, "RescaleSlope 0"},
      {{{"RescaleSlope", "1,5"}}, "RescaleSlope is '1,5'"}};
  for (const auto& [attributes, expected_message] : expected_messages) {
    EXPECT_THAT(capture_error_message([&] { render_2x2_dicom({1, 2, 3, 4}, attributes); }),
                AllOf(HasSubstr("x.dcm"), HasSubstr(expected_message)));
  }
}

TEST(Dicom, SyntheticFileRoundTripsUnlessTruncated) {
  const Pixels pixels{9, 8, 7, 6, 5, 4, 3, 2, 1};
  const std::string bytes = encode_synthetic_dicom(pixels, 3, {"one", "F", 40, "PA"});
  const Image image = decode_image(bytes, "x");
  EXPECT_EQ(render_image(image, 3, 3), pixels);
  EXPECT_EQ(image.metadata.view, "PA");
  for (size_t size = 0; size + 1 < bytes.size(); ++size) {
    EXPECT_THROW(decode_image(bytes.substr(0, size), "x"), InputError) << size;
  }
}

TEST(Dicom, RejectsNestingThatWouldOverflowTheStack) {
  using namespace std::string_view_literals;
  // ContentSequence and one item, both of undefined length, and their two delimiters.
  constexpr auto sequence_start = "\x40\0\x30\xA7SQ\0\0\xFF\xFF\xFF\xFF\xFE\xFF\0\xE0\xFF\xFF\xFF\xFF"sv;
  constexpr auto sequence_end = "\xFE\xFF\x0D\xE0\0\0\0\0\xFE\xFF\xDD\xE0\0\0\0\0"sv;
  const TemporaryDirectory temp_directory;
  const auto write_nested_file = [&](int depth) {
    std::string sequences;
    for (int i = 0; i < 2 * depth; ++i) sequences += i < depth ? sequence_start : sequence_end;
    std::string bytes = encode_dicom({}, {1, 2, 3, 4});
    return temp_directory.write("x.dcm", bytes.insert(bytes.rfind("\xE0\x7F\x10\0"sv), sequences));
  };
  EXPECT_THAT(read_image(write_nested_file(50)).pixel_codes, ElementsAre(1, 2, 3, 4));
  const fs::path file = write_nested_file(100'000);
  EXPECT_THAT(capture_error_message([&] { read_image(file); }), HasSubstr("nested too deeply"));
  EXPECT_THAT(capture_error_message([&] { read_image_header(file); }), HasSubstr("nested too deeply"));
}

TEST(Dicom, PseudonymIsSaltedSha256) {
  EXPECT_EQ(compute_pseudonym("salt", "12345"), "p01be4948d56e72ce");  // printf 'salt\n12345' | sha256sum
}

}  // namespace
}  // namespace cxrsev
