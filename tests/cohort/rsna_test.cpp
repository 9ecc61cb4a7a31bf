#include "cxrsev/cohort/rsna.hpp"

#include "cxrsev/imaging/writers.hpp"
#include "support/dicom.hpp"

namespace cxrsev {
namespace {

class Rsna : public testing::Test {
 protected:
  Table build_manifest_from_csv_rows(const std::string& rows) {
    options.labels_file = temp_directory.write("labels.csv", "patientId,x,y,width,height,Target\n" + rows);
    return read_rsna_cohort(options).manifest;
  }

  TemporaryDirectory temp_directory;
  RsnaOptions options;
};

TEST_F(Rsna, SumsOverlappingBoxesAndIgnoresDuplicateRows) {
  const Table manifest = build_manifest_from_csv_rows("a,0,0,10,10,1\nb,,,,,0\na,5,5,10,20,1.0\na,0.0,0,10,10,1\n");
  EXPECT_THAT(manifest.get_column("area"), ElementsAre("300", "0"));
  EXPECT_THAT(manifest.get_column("boxes"), ElementsAre("0 0 10 10;5 5 10 20", ""));
}

TEST_F(Rsna, RefinesNegativeLabelsFromClassFile) {
  const std::string rows = "a,,,,,0\nb,,,,,0\n";
  EXPECT_THAT(build_manifest_from_csv_rows(rows).get_column("label"), ElementsAre("negative", "negative"));
  temp_directory.write("stage_2_detailed_class_info.csv",
                       "patientId,class\nb,No Lung Opacity / Not Normal\na,Normal\na,Normal\n");
  EXPECT_THAT(build_manifest_from_csv_rows(rows).get_column("label"), ElementsAre("normal", "not_normal"));
  EXPECT_THAT(capture_error_message([&] { build_manifest_from_csv_rows("a,1,1,1,1,1\nc,,,,,0\n"); }),
              AllOf(HasSubstr("contradicts its Target"), HasSubstr("no class for 'c'")));
}

TEST_F(Rsna, ReportsAllInvalidRowsInOneError) {
  EXPECT_THAT(
      capture_error_message([&] {
        build_manifest_from_csv_rows(
            "a,,,,,1\nb,1,1,1,1,0\nc,1,1,0,5,1\nd,1,1,1,1,\ne,1,1,1,1,1\ne,,,,,0\nf,1,,1,1,1\n");
      }),
      AllOf(HasSubstr("line 2: 'a' has Target 1, but no box"), HasSubstr("line 3: 'b' has a box, but"),
            HasSubstr("line 4: 'c' has a box with no area"), HasSubstr("line 5: 'd' has a Target that is blank"),
            HasSubstr("line 7: 'e' has both"), HasSubstr("line 8: 'f' has a box that lacks")));
}

TEST_F(Rsna, RejectsNormalizedBoxes) {
  EXPECT_THAT(capture_error_message([&] { build_manifest_from_csv_rows("a,0.2,0.3,0.2,0.38,1\nb,,,,,0\n"); }),
              HasSubstr("look normalized"));
}

TEST_F(Rsna, RejectsBoxesFromMultipleReaders) {
  options.labels_file =
      temp_directory.write("l.csv", "id,x,y,width,height,Target,rad_id\na,1,1,9,9,1,R1\na,2,2,9,9,1,R2\n");
  EXPECT_THAT(capture_error_message([&] { read_rsna_cohort(options); }), HasSubstr("several readers"));
}

TEST_F(Rsna, ScalesAreaToReferenceImageSize) {
  options.image_directory = temp_directory / "images";
  write_dicom(temp_directory / "images/a.dcm", {{"PatientSex", "F"}, {"ViewPosition", "AP"}, {"PatientID", "a"}});
  const Table manifest = build_manifest_from_csv_rows("a,0,0,1,2,1\n");
  EXPECT_THAT(manifest.parse_numeric_column("area"), ElementsAre(1024 * 512));
  EXPECT_THAT(manifest.get_column("sex"), ElementsAre("F"));
  EXPECT_FALSE(manifest.has_column("patient"));
  EXPECT_THAT(capture_error_message([&] { build_manifest_from_csv_rows("a,100,100,50,50,1\n"); }),
              HasSubstr("outside its 2 x 2 image"));
  EXPECT_THAT(capture_error_message([&] { build_manifest_from_csv_rows("missing,,,,,0\n"); }),
              HasSubstr("has none of the 1 labeled images"));
}

TEST_F(Rsna, RequiresSourceSizeForResizedImages) {
  options.image_directory = temp_directory.write("images/a.png", encode_png(Pixels(64), 8)).parent_path();
  EXPECT_THAT(capture_error_message([&] { build_manifest_from_csv_rows("a,128,256,512,128,1\n"); }),
              HasSubstr("--source-size"));
  options.source_size = 1024;
  const Table manifest = build_manifest_from_csv_rows("a,128,256,512,128,1\n");
  EXPECT_THAT(manifest.get_column("area"), ElementsAre("65536"));
  EXPECT_THAT(manifest.get_column("boxes"), ElementsAre("1 2 4 1"));
}

TEST_F(Rsna, ReadsPatientsFromNihMappingOrTable) {
  options.metadata_file = temp_directory.write("m.json", R"([{"img_id": "00000130_005.png", "subset_img_id": "b"},
                                                 {"img_id": "00000007_000.png", "subset_img_id": "a"}])");
  EXPECT_THAT(build_manifest_from_csv_rows("a,,,,,0\nb,,,,,0\nc,,,,,0\n").get_column("patient"),
              ElementsAre("7", "130", ""));
  options.metadata_file = temp_directory.write("m.csv", "id,patient\nz,1\n");
  EXPECT_THAT(capture_error_message([&] { build_manifest_from_csv_rows("a,,,,,0\n"); }),
              HasSubstr("matches an image id, such as 'a'"));
}

}  // namespace
}  // namespace cxrsev
