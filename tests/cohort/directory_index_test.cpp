#include "cxrsev/cohort/directory_index.hpp"

#include "cxrsev/formats/tables/csv.hpp"
#include "cxrsev/imaging/identifiers.hpp"
#include "cxrsev/imaging/writers.hpp"
#include "support/dicom.hpp"

namespace cxrsev {
namespace {

class IndexDirectory : public testing::Test {
 protected:
  IndexDirectory() { setenv("CXRSEV_SALT", "salt", 1); }

  // Adds `png_files` to the input directory, and indexes it.
  DirectoryIndex build_index(const Strings& png_files = {}) {
    for (const std::string& name : png_files) temp_directory.write("in/" + name, encode_png({0}, 1));
    spec.directory = temp_directory / "in";
    return index_directory(spec);
  }

  void add_dicom(const char* file, const char* patient, const char* accession, const char* view = "PA") const {
    write_dicom(temp_directory / "in" / file, {{"PatientID", patient},
                                               {"PatientName", "Secret^Name"},
                                               {"AccessionNumber", accession},
                                               {"ViewPosition", view}});
  }

  void set_label_sheet(const char* csv, const char* key) {
    spec.label_sheet = {.file = temp_directory.write("sheet.csv", csv), .key_column = key};
  }

  TemporaryDirectory temp_directory;
  DirectoryIndexSpec spec;
};

TEST_F(IndexDirectory, SubtypesRequireKermanyFileNamesAndNoLabelSheet) {
  spec.parse_subtypes = true;
  EXPECT_THAT(build_index({"NORMAL/IM-0115-0001.jpeg", "PNEUMONIA/person12_virus_3.jpeg"}).manifest.get_column("label"),
              ElementsAre("normal", "viral"));
  EXPECT_THAT(capture_error_message([&] { build_index({"NORMAL/1.png"}); }), HasSubstr("Kermany's file names"));
  set_label_sheet("file,label\n1,a\n", "file");
  EXPECT_THAT(capture_error_message([&] { build_index(); }), HasSubstr("incompatible with --labels"));
}

TEST_F(IndexDirectory, LabelSheetTakesPrecedenceOverDetectedLayout) {
  EXPECT_EQ(build_index({"images/1.png", "masks/1_mask.png"}).layout, "images_and_masks");
  set_label_sheet("file,label\n1,a\n", "file");
  EXPECT_EQ(build_index().layout, "spreadsheet");
}

TEST_F(IndexDirectory, ReadsLabelsFromClassDirectories) {
  const DirectoryIndex directory_index =
      build_index({"set/Normal/1.png", "set/severity_3_severe/1.png", "set/severity_3_severe/._1.png"});
  EXPECT_EQ(directory_index.layout, "class_folders");
  EXPECT_THAT(directory_index.manifest.get_column("id"), ElementsAre("Normal/1.png", "severity_3_severe/1.png"));
  EXPECT_THAT(directory_index.manifest.get_column("label"), ElementsAre("normal", "severity_3_severe"));
}

TEST_F(IndexDirectory, ReadsSplitDirectoriesAndExcludesOtherFiles) {
  const DirectoryIndex directory_index =
      build_index({"Train/a/1.png", "validation/b/2.png", "Train/3.png", "extra/a/4.png"});
  EXPECT_EQ(directory_index.layout, "split_folders");
  EXPECT_THAT(directory_index.manifest.get_column("split"), ElementsAre("train", "val"));
  EXPECT_THAT(directory_index.excluded_files.get_column("path"), ElementsAre("Train/3.png", "extra/a/4.png"));
}

TEST_F(IndexDirectory, ExcludesNestedCopyOfKermanyArchive) {
  Strings files;
  for (const std::string root : {"chest_xray/", "chest_xray/chest_xray/", "chest_xray/__MACOSX/chest_xray/"}) {
    for (const char* name : {"test/PNEUMONIA/person12_virus_3.jpeg", "train/NORMAL/IM-0115-0001.jpeg",
                             "train/NORMAL/NORMAL2-IM-0115-0001.jpeg", "train/PNEUMONIA/person12_bacteria_4.jpeg"}) {
      files.push_back(root + name);
    }
  }
  const DirectoryIndex directory_index = build_index(files);
  EXPECT_EQ(directory_index.layout, "kermany");
  EXPECT_THAT(directory_index.manifest.get_column("patient"),
              ElementsAre("person12_virus", "IM-0115", "NORMAL2-IM-0115", "person12_bacteria"));
  EXPECT_THAT(directory_index.manifest.get_column("label"), ElementsAre("pneumonia", "normal", "normal", "pneumonia"));
  EXPECT_THAT(directory_index.excluded_files.get_column("reason"), testing::Each(HasSubstr("nested copy")));
}

TEST_F(IndexDirectory, DoesNotIndexClassMasksAsImages) {
  const Table manifest =
      build_index({"COVID/images/c.png", "COVID/masks/c.png", "Normal/images/n.png", "Normal/masks/n.png"}).manifest;
  EXPECT_THAT(manifest.get_column("label"), ElementsAre("COVID", "normal"));
  EXPECT_THAT(manifest.get_column("mask"),
              ElementsAre(HasSubstr("COVID/masks/c.png"), HasSubstr("Normal/masks/n.png")));
}

TEST_F(IndexDirectory, RejectsNonClassDirectories) {
  for (const Strings& file_paths :
       std::vector<Strings>{{"CXR_png/1.png", "ManualMask/leftMask/1.png"},
                            {"train/images/1.png", "valid/images/2.png"},
                            {"images_001/images/1.png", "images_002/images/2.png"},
                            {"files/p19/p19000000/s1/1.png", "files/p19/p19000001/s2/2.png"},
                            {"train/patient1/study1/1.png", "train/patient2/study1/1.png"},
                            {"Smith/ST0/1.png", "Jones/ST0/1.png"},
                            {"Smith_48211/1.png", "Jones_90377/1.png"},
                            {"normal/images/1.png", "normal/labels/1.png", "covid/images/2.png"},
                            {"normal/images/1.png", "normal/masks/left/1.png", "covid/images/2.png"},
                            {"normal/1.png", "annotations/1.png"},
                            {"normal/1.png", "sick/2.png", "sick/lung_masks/2.png"}}) {
    fs::remove_all(temp_directory / "in");
    EXPECT_THAT(capture_error_message([&] { build_index(file_paths); }), HasSubstr("are not classes"))
        << file_paths.front();
  }
}

TEST_F(IndexDirectory, AcceptsTypicalClassDirectories) {
  for (const Strings& file_paths : std::vector<Strings>{{"normal/Smith/1.png", "sick/Jones/2.png"},
                                                        {"COVID-2019/1.png", "other/2.png"},
                                                        {"001_normal/1.png", "002_tb/2.png"},
                                                        {"0-100/1.png", "100-200/2.png"},
                                                        {"covid_images/1.png", "normal_images/2.png"},
                                                        {"a/Images/1.png", "a/Masks/1.png", "b/Images/2.png"}}) {
    fs::remove_all(temp_directory / "in");
    EXPECT_THAT(build_index(file_paths).manifest.get_column("id"), ElementsAre("1", "2")) << file_paths.front();
  }
}

// Returns `image_count` file names in each directory.
Strings generate_file_paths(const Strings& directories, int image_count, const char* extension = "png") {
  Strings files;
  for (const std::string& directory : directories) {
    for (int i = 0; i < image_count; ++i) files.push_back(fmt::format("{}/IM-0001-{:04}.{}", directory, i, extension));
  }
  return files;
}

TEST_F(IndexDirectory, RejectsDirectoriesWithoutClassEvidence) {
  Strings patient_names;
  for (char letter = 'a'; letter < 'z'; ++letter) patient_names.push_back(fmt::format("Mc{}", letter));
  for (const auto& [file_paths, expected_message] : std::vector<std::pair<Strings, std::string>>{
           {generate_file_paths({"Smith", "Jones"}, 3), "Found 2 with 3 to 3 images each"},
           {generate_file_paths({patient_names.begin(), patient_names.begin() + 12}, 8),
            "the median is under 12 images"},
           {generate_file_paths(patient_names, 1), "at most 24 classes"},
           {generate_file_paths({"1", "2", "3", "4", "5", "6"}, 2), "many directories with so few images"},
           {generate_file_paths({"Ba_covid", "Bo_covid", "Li_covid", "Ng_normal", "Wu_normal", "Xu_tb"}, 1),
            "so few images"},
           {generate_file_paths({"2020-03-01", "2020-03-02"}, 8), "numbered like patients or studies"},
           {generate_file_paths({"train/Smith", "train/Jones", "test/Brown"}, 8),
            "none occurs in more than one split"}}) {
    fs::remove_all(temp_directory / "in");
    EXPECT_THAT(capture_error_message([&] { build_index(file_paths); }),
                AllOf(HasSubstr("are not classes"), HasSubstr(expected_message)));
  }
}

TEST_F(IndexDirectory, AcceptsUnknownClassNamesWithOtherEvidence) {
  for (const Strings& file_paths :
       {generate_file_paths({"sano", "enfermo"}, 8), generate_file_paths({"0", "1", "2"}, 1),
        generate_file_paths({"train/sano", "train/enfermo", "test/sano", "test/enfermo"}, 1),
        generate_file_paths({"mild", "moderate", "severe", "critical", "Lung_Opacity", "rest"}, 1)}) {
    fs::remove_all(temp_directory / "in");
    EXPECT_EQ(build_index(file_paths).manifest.size(), file_paths.size()) << file_paths.front();
  }
}

TEST_F(IndexDirectory, DistinguishesPatientsFromClassesByPatientId) {
  for (const std::string& file : generate_file_paths({"Smith_covid", "Jones_normal"}, 10, "dcm"))
    add_dicom(file.c_str(), file.substr(0, 5).c_str(), "");
  EXPECT_THAT(capture_error_message([&] { build_index(); }), HasSubstr("2 of them each hold one DICOM PatientID"));

  fs::remove_all(temp_directory / "in");
  for (const std::string& file : generate_file_paths({"sano", "enfermo"}, 2, "dcm"))
    add_dicom(file.c_str(), file.c_str(), "");
  const DirectoryIndex directory_index = build_index();
  EXPECT_EQ(directory_index.layout, "class_folders");
  EXPECT_THAT(directory_index.manifest.get_column("label"), ElementsAre("enfermo", "enfermo", "sano", "sano"));
}

TEST_F(IndexDirectory, ListsUnlabeledPerCovidTestSlices) {
  temp_directory.write("in/Train.csv", "Image_0.png,12.5,3\n");
  const Table manifest = build_index({"Train/Image_0.png", "Test/Image_0.png"}).manifest;
  EXPECT_THAT(manifest.get_column("id"), ElementsAre("train-Image_0", "test-Image_0"));
  EXPECT_THAT(manifest.get_column("split"), ElementsAre("train", "test"));
  EXPECT_THAT(manifest.get_column("percentage"), ElementsAre("12.5", ""));
  EXPECT_THAT(manifest.get_column("modality"), ElementsAre("CT", "CT"));
  temp_directory.write("in/Test.csv", "Image_0.png,,\n");
  EXPECT_THAT(capture_error_message([&] { build_index(); }),
              HasSubstr("if the test slices have no labels, remove the file"));
}

TEST_F(IndexDirectory, ExcludesNonFrontalViewsInLabelSheet) {
  set_label_sheet("file,label,view\n1,a,PA\n2,a,AP Supine\n3,a,L\n4,a,Axial CT\n5,a,left lat.\n", "file");
  EXPECT_THAT(build_index({"1.png", "2.png", "3.png", "4.png", "5.png"}).manifest.get_column("id"),
              ElementsAre("1", "2"));
}

TEST_F(IndexDirectory, KeepsOnlyFrontalRadiographOfStudy) {
  for (const auto& [name, code] : {std::pair{"frontal", "272479007"}, {"lateral", "399173006"}}) {
    const fs::path path = write_dicom(temp_directory / "coded.dcm", {{"AccessionNumber", "A1"}});
    DcmFileFormat file;
    DcmItem* item = nullptr;
    ASSERT_TRUE(file.loadFile(path.c_str()).good());
    ASSERT_TRUE(file.getDataset()->findOrCreateSequenceItem(DCM_ViewCodeSequence, item).good());
    item->putAndInsertString(DCM_CodeValue, code);
    fs::create_directories(temp_directory / "in");
    ASSERT_TRUE(file.saveFile((temp_directory / "in" / name).c_str()).good());
  }
  write_dicom(temp_directory / "in/raw", {{"AccessionNumber", "A1"}, {"PresentationIntentType", "FOR PROCESSING"}});
  write_dicom(temp_directory / "in/form", {{"AccessionNumber", "A1"}, {"Modality", "DOC"}});
  set_label_sheet("AccessionNumber,label\nA1,sick\n", "AccessionNumber");
  const DirectoryIndex directory_index = build_index();
  EXPECT_THAT(directory_index.manifest.get_column("view"), ElementsAre("PA"));
  EXPECT_THAT(directory_index.excluded_files.get_column("reason"),
              ElementsAre(HasSubstr("document"), HasSubstr("lateral"), HasSubstr("FOR PROCESSING")));
}

TEST_F(IndexDirectory, PatientPseudonymIsCaseInsensitive) {
  add_dicom("normal/1.dcm", "p7", "");
  add_dicom("sick/2.dcm", "P7", "");
  EXPECT_THAT(build_index().manifest.get_column("patient"), testing::Each(compute_pseudonym("salt", "P7")));
  set_label_sheet("file,label,patient\n1,a,q8\n2,b,Q8\n", "file");
  EXPECT_THAT(build_index().manifest.get_column("patient"), testing::Each(compute_pseudonym("salt", "Q8")));
}

TEST_F(IndexDirectory, UnmatchedKeyErrorShowsExampleKeyAndFile) {
  set_label_sheet("file,label\nscan-7,a\n", "file");
  EXPECT_THAT(capture_error_message([&] { build_index({"007.png"}); }),
              AllOf(HasSubstr("'scan-7'"), HasSubstr("'007.png'"), Not(HasSubstr("zeros"))));
  set_label_sheet("file,label\n7,a\n", "file");
  EXPECT_THAT(capture_error_message([&] { build_index(); }), HasSubstr("leading zeros"));
  set_label_sheet("MedicalRecordNumber,label\n4711,a\n", "MedicalRecordNumber");
  EXPECT_THAT(capture_error_message([&] { build_index(); }), Not(HasSubstr("4711")));
}

TEST_F(IndexDirectory, RejectsSortedRaloSheet) {
  Strings files;
  std::string sheet = "Subject_ID,Total GEOGRAPHIC\n";
  for (int row = 0; row < 200; ++row) {
    files.push_back(fmt::format("CXR_images_scored/{}.png", row));
    sheet += fmt::format("S{},{}\n", row * 7 % 200, 8 - row / 25);
  }
  temp_directory.write("in/ralo-dataset-metadata.csv", sheet);
  EXPECT_THAT(capture_error_message([&] { build_index(files); }), HasSubstr("sorted by Total GEOGRAPHIC"));
}

TEST_F(IndexDirectory, JoinsLabelSheetWithoutCopyingIdentifiers) {
  add_dicom("s1/IM1", "MRN77", "A1");
  add_dicom("s1/IM2", "MRN77", "A1", "LL");
  add_dicom("s2/IM1", "MRN77", "A2");
  add_dicom("s3/IM1", "MRN88", "A3");
  set_label_sheet("Reads\nStudy;Name;Label\nA1;Secret;normal\nA2;Secret;sick\nA9;Secret;sick\n", "study");
  const DirectoryIndex directory_index = build_index();
  EXPECT_THAT(directory_index.manifest.get_column("label"), ElementsAre("normal", "sick"));
  EXPECT_THAT(directory_index.manifest.get_column("patient"), testing::Each(compute_pseudonym("salt", "MRN77")));
  EXPECT_THAT(format_csv(directory_index.manifest), AllOf(Not(HasSubstr("MRN")), Not(HasSubstr("Secret"))));
  EXPECT_THAT(directory_index.excluded_files.get_column("reason"), ElementsAre(HasSubstr("lateral"), "matches no row"));
  EXPECT_THAT(directory_index.unmatched_rows, ElementsAre(HasSubstr("line 5 (A9)")));

  set_label_sheet("mrn,finding\nMRN88,sick\nMRN99,sick\n", "mrn");
  EXPECT_THAT(build_index().unmatched_rows, ElementsAre(Not(HasSubstr("MRN99"))));
}

TEST_F(IndexDirectory, RejectsAmbiguousKey) {
  add_dicom("a/x.dcm", "1", "2");
  add_dicom("b/x.dcm", "2", "1");
  set_label_sheet("key,label\n1,normal\n2,sick\n", "key");
  EXPECT_THAT(capture_error_message([&] { build_index(); }), HasSubstr("--match"));
  spec.label_sheet.match_field = "AccessionNumber";
  EXPECT_THAT(build_index().manifest.get_column("label"), ElementsAre("sick", "normal"));
  set_label_sheet("key,label\nx.dcm,normal\n", "key");
  EXPECT_THAT(capture_error_message([&] { build_index(); }), HasSubstr("it matches a/x.dcm and b/x.dcm"));
}

TEST_F(IndexDirectory, IgnoresPatientIdEqualToFileName) {
  add_dicom("normal/one.dcm", "one", "");
  add_dicom("sick/two.dcm", "two", "");
  add_dicom("sick/three.dcm", "MRN1", "");
  temp_directory.write("in/sick/unreadable.dcm", "");
  EXPECT_THAT(build_index().manifest.get_column("patient"), ElementsAre("", compute_pseudonym("salt", "MRN1"), "", ""));
}

}  // namespace
}  // namespace cxrsev
