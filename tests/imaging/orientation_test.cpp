#include "cxrsev/imaging/identifiers.hpp"
#include "cxrsev/imaging/overlay.hpp"
#include "support/dicom.hpp"

namespace cxrsev {
namespace {

const Pixels standard_pixels{1, 2, 3, 4, 5, 6};  // 2 rows and 3 columns

struct OrientationCase {
  std::string patient_orientation;
  int stored_width = 0;
  Pixels stored_pixels;
};

const std::vector<OrientationCase> orientation_cases{
    {R"(L\F)", 3, {1, 2, 3, 4, 5, 6}},  {R"(R\F)", 3, {3, 2, 1, 6, 5, 4}}, {R"(L\H)", 3, {4, 5, 6, 1, 2, 3}},
    {R"(R\H)", 3, {6, 5, 4, 3, 2, 1}},  {R"(F\L)", 2, {1, 4, 2, 5, 3, 6}}, {R"(F\R)", 2, {3, 6, 2, 5, 1, 4}},
    {R"(H\L)", 2, {4, 1, 5, 2, 6, 3}},  {R"(H\R)", 2, {6, 3, 5, 2, 4, 1}}, {R"(RA\FP)", 3, {3, 2, 1, 6, 5, 4}},
    {R"(r \ f)", 3, {3, 2, 1, 6, 5, 4}}};

fs::path write_orientation_case(const TemporaryDirectory& temp_directory, const OrientationCase& test_case,
                                const std::string& view = "") {
  return write_dicom(temp_directory / "x.dcm",
                     {{"PatientOrientation", test_case.patient_orientation},
                      {"ViewPosition", view},
                      {"BitsStored", "8"},
                      {"HighBit", "7"},
                      {"Rows", std::to_string(6 / test_case.stored_width)},
                      {"Columns", std::to_string(test_case.stored_width)}},
                     {test_case.stored_pixels.begin(), test_case.stored_pixels.end()});
}

TEST(Orientation, FrontalImageDecodesToStandardOrientation) {
  const TemporaryDirectory temp_directory;
  for (const OrientationCase& test_case : orientation_cases) {
    SCOPED_TRACE(test_case.patient_orientation);
    const fs::path file = write_orientation_case(temp_directory, test_case);
    const Image image = read_image(file);
    EXPECT_EQ(render_image(image, 2, 3), standard_pixels);
    for (const ImageMetadata& metadata :
         {image.metadata, read_image_metadata(file), read_image_header(file).metadata}) {
      EXPECT_EQ(std::pair(metadata.rows, metadata.columns), std::pair(2, 3));
      EXPECT_EQ(metadata.get_stored_columns(), test_case.stored_width);
      EXPECT_EQ(metadata.reorientation, image.metadata.reorientation);
    }
  }
}

TEST(Orientation, RenderingVersion1KeepsStoredOrientation) {
  const TemporaryDirectory temp_directory;
  for (const OrientationCase& test_case : orientation_cases) {
    const fs::path file = write_orientation_case(temp_directory, test_case);
    const ImageMetadata metadata = read_image_metadata(file, 1);
    EXPECT_EQ(metadata.columns, test_case.stored_width);
    EXPECT_TRUE(metadata.reorientation.is_identity());
    EXPECT_EQ(render_image(read_image(file, 1), metadata.rows, metadata.columns), test_case.stored_pixels);
  }
}

TEST(Orientation, LateralAbsentAndInvalidValuesKeepStoredOrientation) {
  const TemporaryDirectory temp_directory;
  for (const char* value : {"", "R", R"(A\F)", R"(P\H)", R"(R\P)", R"(R\L)", R"(H\F)", R"(RT\CD)", R"(\H)"}) {
    EXPECT_EQ(render_image(read_image(write_orientation_case(temp_directory, {value, 3, standard_pixels})), 2, 3),
              standard_pixels)
        << value;
  }
  for (const char* view : {"LL", "RL", "LATERAL"}) {
    EXPECT_EQ(
        render_image(read_image(write_orientation_case(temp_directory, {R"(R\F)", 3, standard_pixels}, view)), 2, 3),
        standard_pixels);
  }
}

TEST(Orientation, ColorSamplesStayInOrder) {
  const DicomAttributes attributes{
      {"PatientOrientation", R"(R\F)"}, {"Rows", "1"}, {"PhotometricInterpretation", "RGB"}, {"SamplesPerPixel", "3"}};
  EXPECT_THAT(decode_image(encode_dicom(attributes, {1, 2, 3, 4, 5, 6}), "x").pixel_codes,
              ElementsAre(4, 5, 6, 1, 2, 3));
}

TEST(Orientation, MasksAndBoxesMapLikePixels) {
  const TemporaryDirectory temp_directory;
  for (const OrientationCase& test_case : orientation_cases) {
    SCOPED_TRACE(test_case.patient_orientation);
    const ImageMetadata metadata = read_image_metadata(write_orientation_case(temp_directory, test_case));
    EXPECT_EQ(to_standard_orientation(test_case.stored_pixels, test_case.stored_width, metadata), standard_pixels);
    EXPECT_EQ(to_stored_orientation(standard_pixels, 3, metadata), test_case.stored_pixels);

    const Box standard_box{0, 0, 2, 1};  // covers the values 1 and 2
    const Box stored_box = to_stored_orientation(standard_box, metadata);
    Pixels covered_values;
    for (int i = 0; i < 6; ++i) {
      const auto [y, x] = std::div(i, test_case.stored_width);
      if (x >= stored_box.x && x < stored_box.x + stored_box.width && y >= stored_box.y &&
          y < stored_box.y + stored_box.height) {
        covered_values.push_back(test_case.stored_pixels[i]);
      }
    }
    EXPECT_THAT(covered_values, testing::UnorderedElementsAre(1, 2));
    EXPECT_EQ(to_standard_orientation(stored_box, metadata), standard_box);
  }
}

TEST(Orientation, OverlayDrawsStoredBoxInStandardOrientation) {
  const auto draw_box = [](const std::string& patient_orientation, const Box& box) {
    const std::string bytes = encode_dicom(
        {{"PatientOrientation", patient_orientation}, {"Rows", "8"}, {"Columns", "8"}}, std::vector<uint16_t>(64));
    return encode_overlay(decode_image(bytes, "x"), std::vector<float>(4), {box}, {});
  };
  EXPECT_EQ(draw_box(R"(R\F)", {0, 1, 3, 4}), draw_box(R"(L\F)", {5, 1, 3, 4}));
  EXPECT_NE(draw_box(R"(R\F)", {0, 1, 3, 4}), draw_box(R"(L\F)", {0, 1, 3, 4}));
}

}  // namespace
}  // namespace cxrsev
