#include "cxrsev/cohort/regions.hpp"
#include "support/dicom.hpp"

namespace cxrsev {
namespace {

TEST(BoxMask, IsInStandardOrientation) {
  ImageMetadata metadata{.rows = 10, .columns = 20, .reorientation = {.flip_horizontal = true}};
  EXPECT_THAT(render_box_mask({{0, 0, 10, 5}}, metadata, 2), ElementsAre(0, 255, 0, 0));
  metadata.reorientation = {.transpose = true};
  EXPECT_THAT(render_box_mask({{5, 0, 5, 10}}, metadata, 2), ElementsAre(0, 0, 255, 0));
}

TEST(BoxMask, BoundsAreCheckedInStoredCoordinates) {
  const TemporaryDirectory temp_directory;
  const fs::path file =
      write_dicom(temp_directory / "x.dcm", {{"Rows", "20"}, {"Columns", "4"}, {"PatientOrientation", R"(F\L)"}});
  EXPECT_NO_THROW(require_boxes_within_image({{0, 15, 2, 2}}, file));
  EXPECT_THAT(capture_error_message([&] { require_boxes_within_image({{15, 0, 2, 2}}, file); }), HasSubstr("4 x 20"));
}

TEST(BoxColumn, RejectsHugeCoordinatesAndTooManyBoxes) {
  const auto parse_cell = [](const std::string& cell) {
    return read_boxes(parse_test_table("id,boxes\na," + cell + "\n"));
  };
  EXPECT_THAT(capture_error_message([&] { parse_cell("1e308 0 1e308 1"); }), HasSubstr("1e308"));
  EXPECT_EQ(parse_cell(join(Strings(1000, "1 2 3 4"), ";")).front().size(), 1000);
  EXPECT_THAT(capture_error_message([&] { parse_cell(join(Strings(1001, "1 2 3 4"), ";")); }), HasSubstr("1001 boxes"));
}

}  // namespace
}  // namespace cxrsev
