#include "cxrsev/cohort/image_ids.hpp"

#include "cxrsev/cohort/directory_index.hpp"
#include "cxrsev/cohort/image_files.hpp"
#include "cxrsev/formats/tables/csv.hpp"
#include "cxrsev/formats/tables/manifest.hpp"
#include "cxrsev/imaging/writers.hpp"
#include "support/dicom.hpp"

namespace cxrsev {
namespace {

class ImageIds : public testing::Test {
 protected:
  ImageIds() { setenv("CXRSEV_SALT", "salt", 1); }

  void add_dicom(const std::string& file, const std::string& patient_id) const {
    write_dicom(temp_directory / "in" / file, {{"PatientID", patient_id}, {"SOPInstanceUID", "1.2.3"}});
  }
  void add_png(const std::string& file) const { temp_directory.write(file, encode_png({0}, 1)); }
  Table build_manifest(const char* directory = "in") {
    spec.directory = temp_directory / directory;
    return index_directory(spec).manifest;
  }
  Strings build_image_ids(const char* directory = "in") { return build_manifest(directory).get_column("id"); }

  static auto are_pseudonyms(size_t count) {
    return AllOf(testing::SizeIs(count), testing::Each(testing::Truly(is_pseudonymous_id)));
  }

  TemporaryDirectory temp_directory;
  DirectoryIndexSpec spec;
};

TEST_F(ImageIds, OnlyPathColumnContainsPatientNames) {
  add_dicom("SMITH_4711/ST0/IM0001.dcm", "4711");
  add_dicom("SMITH_4711/ST1/IM0001.dcm", "4711");
  add_dicom("JONES_4712/ST0/IM0001.dcm", "4712");
  spec.label_sheet = {.file = temp_directory.write("sheet.csv", "mrn,label\n4711,a\n4712,b\n"), .key_column = "mrn"};
  Table manifest = build_manifest();
  EXPECT_THAT(manifest.get_column("id"), are_pseudonyms(3));
  manifest.remove_column("path");
  EXPECT_THAT(format_csv(manifest), Not(testing::ContainsRegex("SMITH|JONES|IM0001")));
}

TEST_F(ImageIds, DistinctFileNamesAndHeaderlessFilesArePseudonymized) {
  add_dicom("normal/SMITH_JOHN_123.dcm", "123");
  add_dicom("normal/1.2.840.113619.2.55", "124");
  add_dicom("sick/4711.dcm", "4711");
  add_dicom("sick/DOE_JANE.dcm", "");
  add_png("in/sick/DOE_JANE.png");
  temp_directory.write("in/sick/ROE_RICHARD.dcm", "");
  EXPECT_THAT(build_image_ids(), are_pseudonyms(6));
}

TEST_F(ImageIds, DicomWithoutPatientIdIsPseudonymizedIfPathsWouldBeIds) {
  add_dicom("normal/SMITH/IM1.dcm", "");
  add_dicom("sick/JONES/IM2.dcm", "");
  EXPECT_THAT(build_image_ids(), ElementsAre("IM1", "IM2"));
  add_dicom("sick/DOE/IM1.dcm", "");
  EXPECT_THAT(build_image_ids(), are_pseudonyms(3));
}

TEST_F(ImageIds, SheetPatientsPseudonymizePngIdsUnlessFileIdsAreRequested) {
  add_png("in/SMITH.png");
  add_png("in/i0123456789abcdef.png");
  spec.label_sheet = {
      .file = temp_directory.write("sheet.csv", "file,label,Patient ID\nSMITH,a,1\ni0123456789abcdef,b,2\n"),
      .key_column = "file"};
  EXPECT_THAT(build_image_ids(), AllOf(are_pseudonyms(2), testing::Contains("i0123456789abcdef")));
  spec.keep_file_ids = true;
  EXPECT_THAT(build_image_ids(), ElementsAre("SMITH", "i0123456789abcdef"));
}

TEST_F(ImageIds, AreStableAcrossMovesAdditionsAndConversion) {
  add_dicom("normal/IM1.dcm", "p7");
  add_dicom("sick/IM2.dcm", "p8");
  const Strings expected_ids = build_image_ids();
  add_dicom("normal/copy/IM1.dcm", "p7");
  add_dicom("normal/IM0.dcm", "P7");
  fs::rename(temp_directory / "in", temp_directory / "moved");
  EXPECT_THAT(build_image_ids("moved"), AllOf(are_pseudonyms(4), testing::IsSupersetOf(expected_ids)));

  add_png("converted/normal/IM1.png");
  add_png("converted/sick/IM2.png");
  spec.label_sheet = {.file = temp_directory.write("sheet.csv", "file,label,patient\nIM1,a,p7\nIM2,b,other\n"),
                      .key_column = "file"};
  EXPECT_THAT(build_image_ids("converted"), ElementsAre(expected_ids[0], testing::Ne(expected_ids[1])));
}

TEST_F(ImageIds, RsnaFileNamesAreKept) {
  const Strings names{"00000000-1111-4222-8333-44444444444a", "00000000-1111-4222-8333-44444444444b"};
  add_dicom("normal/" + names[0] + ".dcm", names[0]);
  temp_directory.write("in/sick/" + names[1] + ".dcm", "");
  EXPECT_EQ(build_image_ids(), names);
}

TEST_F(ImageIds, MasksMatchByIdOrByDistinctFileName) {
  for (const char* file : {"normal/A.dcm", "normal/B.dcm", "normal/C.dcm", "sick/C.dcm"}) add_dicom(file, "7");
  const Table manifest = build_manifest();
  const std::string first_id = manifest.get_column("id")[0];
  for (const std::string& name : Strings{first_id, "A", "B_mask", "C"}) add_png("masks/" + name + ".png");
  EXPECT_THAT(find_row_masks(temp_directory / "masks", manifest),
              ElementsAre(HasSubstr(first_id), HasSubstr("B_mask.png"), "", ""));
}

TEST_F(ImageIds, ImagesAndMasksLayoutIsPseudonymized) {
  add_dicom("images/SMITH.dcm", "7");
  add_png("in/masks/SMITH_mask.png");
  const Table manifest = build_manifest();
  EXPECT_THAT(manifest.get_column("id"), are_pseudonyms(1));
  EXPECT_THAT(manifest.get_column("mask"), ElementsAre(HasSubstr("SMITH_mask.png")));
}

TEST(UnreadableImages, PathsAreRedactedInTableButNotInError) {
  Table manifest({"id", "path", "mask"});
  manifest.add_row({"a", "/SMITH/IM1", ""});
  manifest.add_row({"b", "/DOE/IM1", "/DOE/IM1_mask.png"});
  const Strings errors{"cannot open /SMITH/IM1: no such file", "/DOE/IM1_mask.png of /DOE/IM1 is empty"};
  EXPECT_THAT(report_unreadable_images(manifest, errors, true, "").get_column("reason"),
              ElementsAre("cannot open <path>: no such file", "<mask> of <path> is empty"));
  EXPECT_THAT(capture_error_message([&] { report_unreadable_images(manifest, errors, false, ""); }),
              AllOf(HasSubstr(errors[0]), HasSubstr(errors[1])));
}

}  // namespace
}  // namespace cxrsev
