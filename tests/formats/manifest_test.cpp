#include "cxrsev/formats/tables/manifest.hpp"

#include "cxrsev/core/io/output_guard.hpp"
#include "cxrsev/formats/tables/csv.hpp"
#include "cxrsev/formats/tables/predictions.hpp"
#include "support/files.hpp"

namespace cxrsev {
namespace {

TEST(Manifest, NormalizesColumnNamesAndValues) {
  EXPECT_EQ(format_csv(parse_test_table("ID;Split;SEX;Area;Note\na;Validation;female;10,5;Kept\n")),
            "id,split,sex,area,Note\na,val,F,10.5,Kept\n");
  EXPECT_EQ(format_csv(parse_test_table("id,label,patient,p_1.0\n1.0,1.0,NA,1\n2,NA,007,0\n")),
            "id,label,patient,p_1\n1.0,1,,1\n2,,007,0\n");
  EXPECT_THAT(parse_test_table("id,PatientID\na,7\n").get_column("patient"), ElementsAre("7"));
  EXPECT_THAT(capture_error_message([] { parse_test_table("id,split\na,dev\n"); }),
              HasSubstr("line 2: the split is 'dev'"));
  EXPECT_THAT(capture_error_message([] { parse_test_table("id,label\na,Mild\nb,mild\n"); }), HasSubstr("letter case"));
}

TEST(Manifest, RebasesPathsWhenSavedToAnotherDirectory) {
  const TemporaryDirectory temp_directory;
  const fs::path original_file = temp_directory.write("a/m.csv", "id,path\nx,images\\x.png\n");
  fs::create_directories(temp_directory / "deep/er");
  fs::create_directory_symlink(temp_directory / "deep/er", temp_directory / "link");
  save_manifest(temp_directory / "link/m.csv", read_manifest(original_file));
  EXPECT_EQ(temp_directory.read("link/m.csv"), "id,path\nx,../../a/images/x.png\n");
  EXPECT_THAT(get_image_paths(read_manifest(temp_directory / "link/m.csv")),
              ElementsAre(temp_directory / "a/images/x.png"));
}

TEST(Manifest, NeverReplacesAnInputOrAnImage) {
  const TemporaryDirectory temp_directory;
  const fs::path image = temp_directory.write("x.png", "pixels");
  const fs::path file = temp_directory.write("m.csv", "id,path\nx,x.png\n");
  for (const fs::path& output : {image, temp_directory / "./m.csv"}) {
    const auto save_to_output = [&] {
      const OutputGuard guard({{.path = output}}, {file}, {.force = true});
      save_manifest(output, read_manifest(file));
    };
    EXPECT_THAT(capture_error_message(save_to_output), HasSubstr("also an input"));
  }
  EXPECT_EQ(read_file_contents(image), "pixels");
}

TEST(Manifest, DefaultsToValOrTheOnlySplit) {
  const Table three_split_table = parse_test_table("id,split\na,train\nb,val\nc,test\n");
  EXPECT_THAT(select_split(three_split_table, "").table.get_column("id"), ElementsAre("b"));
  EXPECT_EQ(select_split(three_split_table, "all").table.size(), 3);
  EXPECT_THAT(select_split(parse_test_table("id,split\na,test\nb,\n"), "").table.get_column("id"), ElementsAre("a"));
  EXPECT_EQ(select_split(parse_test_table("id\na\n"), "").name, "all");
  EXPECT_THAT(capture_error_message([] { select_split(parse_test_table("id,split\na,val\n"), "test"); }),
              HasSubstr("no rows in the 'test'"));
}

TEST(Predictions, RejectsInvalidProbabilities) {
  const auto capture_read_error = [](const char* csv) {
    return capture_error_message([&] { read_probabilities(parse_test_table(csv), {"a", "b"}); });
  };
  EXPECT_THAT(capture_read_error("id,p_a,p_b\nx,1.2,-0.2\n"), HasSubstr("line 2: p_a of 'x' is 1.2"));
  EXPECT_THAT(capture_read_error("id,p_a,p_b\nx,,1\n"), HasSubstr("missing"));
  EXPECT_THAT(capture_read_error("id,p_a,p_b\nx,0.7,0.7\n"), HasSubstr("sum to 1.4"));
}

TEST(Predictions, PositiveClassDefaultsToNonNormalClass) {
  EXPECT_EQ(resolve_positive_class({"sick", "Normal"}, ""), "sick");
  EXPECT_EQ(resolve_positive_class({"normal", "sick"}, "normal"), "normal");
  EXPECT_EQ(resolve_positive_class({"a", "b"}, ""), "");
  EXPECT_THROW(resolve_positive_class({"a", "b"}, "c"), InputError);
}

TEST(Manifest, ParsesAgeFormatsAndTreatsOutOfRangeAsMissing) {
  EXPECT_THAT(parse_test_table("id,age\na,058Y\nb,>89\nc,90+\nd,41.5\ne,238\nf,006M\ng,-1\nh,>=90\ni,<1\nj,58 years\n")
                  .get_column("age"),
              ElementsAre("58", "90", "90", "41.5", "", "0.5", "", "90", "0", "58"));
  EXPECT_THAT(capture_error_message([] { parse_test_table("id,age\na,old\n"); }), HasSubstr("'old'"));
}

}  // namespace
}  // namespace cxrsev
