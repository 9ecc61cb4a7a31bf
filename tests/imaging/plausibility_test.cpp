#include "cxrsev/imaging/plausibility.hpp"

#include <functional>

#include "cxrsev/imaging/writers.hpp"
#include "support/dicom.hpp"

namespace cxrsev {
namespace {

using PixelFunction = std::function<int(int row, int column)>;

std::string find_png_implausibility(int height, int width, const PixelFunction& get_value) {
  Pixels pixels;
  for (int i = 0; i < height * width; ++i) pixels.push_back(get_value(i / width, i % width));
  return find_implausibility(decode_image(encode_png(pixels, height), "x"));
}

std::string find_dicom_implausibility(DicomAttributes attributes, const PixelFunction& get_value) {
  attributes.insert({{"Rows", "32"}, {"Columns", "32"}});
  std::vector<uint16_t> values;
  for (int i = 0; i < 32 * 32; ++i) values.push_back(get_value(i / 32, i % 32));
  return find_implausibility(decode_image(encode_dicom(attributes, values), "x"));
}

int get_ramp_value(int row, int column) { return 4 * (row + column) % 256; }

// Returns Hounsfield values in four vertical bands: air, lung, soft tissue and bone.
int get_hounsfield_value(int row, int column) { return std::array{-1000, -800, 0, 500}[column / 8] + row; }

TEST(Plausibility, RejectsTinyAndElongatedImages) {
  EXPECT_THAT(find_png_implausibility(1, 1, get_ramp_value), HasSubstr("1 x 1"));
  EXPECT_THAT(find_png_implausibility(20, 7, get_ramp_value), HasSubstr("at least 8"));
  EXPECT_THAT(find_png_implausibility(16, 129, get_ramp_value), HasSubstr("aspect ratio"));
  EXPECT_EQ(find_png_implausibility(8, 8, get_ramp_value), "");
  EXPECT_EQ(find_png_implausibility(128, 16, get_ramp_value), "");
}

TEST(Plausibility, RejectsNearlyConstantImages) {
  for (const int value : {0, 128, 255})
    EXPECT_THAT(find_png_implausibility(200, 200, [=](int, int) { return value; }), HasSubstr("constant"));
  EXPECT_THAT(find_png_implausibility(200, 200, [](int row, int column) { return 250 + row * column % 5; }),
              HasSubstr("constant"));
  EXPECT_THAT(find_png_implausibility(200, 200, [](int row, int column) { return row < 10 && column < 30 ? 0 : 255; }),
              HasSubstr("constant"));
  EXPECT_THAT(find_dicom_implausibility({}, [](int row, int) { return 2000 + row % 3; }), HasSubstr("constant"));
  EXPECT_THAT(find_dicom_implausibility({{"WindowCenter", "3000"}, {"WindowWidth", "100"}}, get_ramp_value),
              HasSubstr("constant"));
}

TEST(Plausibility, AcceptsLowContrastSmallFieldAndPeriodicImages) {
  EXPECT_EQ(find_png_implausibility(200, 200, [](int row, int) { return 120 + row / 10; }), "");
  EXPECT_EQ(find_png_implausibility(200, 200, [](int row, int column) { return row < 40 && column < 40 ? 200 : 0; }),
            "");
  EXPECT_EQ(find_png_implausibility(128, 128, [](int, int column) { return column % 2 * 255; }), "");
}

TEST(Plausibility, RejectsSignedCtMarkedAsUnsigned) {
  for (const char* bits_stored : {"12", "16"}) {
    DicomAttributes attributes{{"Modality", "CT"}, {"BitsStored", bits_stored}};
    EXPECT_THAT(find_dicom_implausibility(attributes, get_hounsfield_value), HasSubstr("PixelRepresentation"));
    attributes["PixelRepresentation"] = "1";
    EXPECT_EQ(find_dicom_implausibility(attributes, get_hounsfield_value), "");
  }
}

TEST(Plausibility, AcceptsUnsignedCtWithIntercept) {
  DicomAttributes attributes{{"Modality", "CT"}, {"RescaleIntercept", "-1024"}};
  const auto create_bordered_ct = [](int border_value) {
    return [=](int row, int column) { return row < 6 ? border_value : get_hounsfield_value(row, column) + 1024; };
  };
  EXPECT_EQ(find_dicom_implausibility(attributes, create_bordered_ct(4095)), "");  // saturated metal
  attributes.insert({{"BitsStored", "16"}, {"PixelPaddingValue", "63536"}});
  EXPECT_EQ(find_dicom_implausibility(attributes, create_bordered_ct(63536)), "");
}

TEST(ImageDomain, NormalizesModality) {
  const std::map<std::string, Strings> spellings{{"radiograph", {"CR", "DX", "DR", "RG", "XR", "dx", "X-RAY"}},
                                                 {"CT", {"CT", "ct"}},
                                                 {"MG", {"MG"}},
                                                 {"", {"", "OT", "SC", "UNKNOWN"}}};
  for (const auto& [expected, values] : spellings) {
    for (const std::string& value : values)
      EXPECT_EQ(get_image_domain({.modality = value}).modality, expected) << value;
  }
}

TEST(ImageDomain, NormalizesBodyPart) {
  const std::map<std::string, Strings> spellings{
      {"chest", {"CHEST", "Thorax", "LUNG", "PORT CHEST", "CHESTABDOMEN", "TÓRAX", "TORACE", "POUMONS", "Lunge"}},
      {"hip", {"HIP", "Hip 12345"}},
      {"thoracicspine", {"THORACIC SPINE"}},
      {"leftkneeofpatien", {"left knee of patient 7"}},
      {"", {"", "UNKNOWN", "123"}}};
  for (const auto& [expected, values] : spellings) {
    for (const std::string& value : values)
      EXPECT_EQ(get_image_domain({.body_part = value}).body_region, expected) << value;
  }
}

TEST(ImageDomain, BodyPartFallsBackToAnatomicRegionSequence) {
  const TemporaryDirectory temp_directory;
  const auto read_region = [&](const char* body_part, const char* code, const char* meaning) {
    const fs::path file = write_dicom(temp_directory / "x.dcm", {{"BodyPartExamined", body_part},
                                                                 {"AnatomicRegionSequence.CodeValue", code},
                                                                 {"AnatomicRegionSequence.CodeMeaning", meaning}});
    EXPECT_EQ(read_image_metadata(file).body_part, read_image(file).metadata.body_part);
    return get_image_domain(read_image_metadata(file)).body_region;
  };
  EXPECT_EQ(read_region("HIP", "T-D3000", "Chest"), "hip");
  EXPECT_EQ(read_region("", "T-D3000", "Rintakeha"), "chest");
  EXPECT_EQ(read_region("", "72696002", "Knee"), "knee");
  EXPECT_EQ(get_image_domain(decode_image(encode_png({1}, 1), "x").metadata), ImageDomain{});
}

}  // namespace
}  // namespace cxrsev
