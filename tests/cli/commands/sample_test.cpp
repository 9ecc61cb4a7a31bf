// Tests the sample command.
#include "cli/cli_fixture.hpp"
#include "cxrsev/formats/tables/row_groups.hpp"

namespace cxrsev {
namespace {

class Sample : public CliTest {
 protected:
  void SetUp() override { temp_directory.write("m.csv", "id,label\na,x\nb,x\nc,y\nd,z\ne,z\nf,x\ng,w\nh,x\n"); }

  ValueCounts sample_ids(const std::string& arguments) {
    run_and_parse_json("sample " + arguments + map_flags + "--out s.csv");
    return count_values(read_output_table("s.csv").get_column("id"));
  }

  const std::string map_flags = " --map x=normal --map y=ill --map z=ill --map w= ";
};

TEST_F(Sample, BalancesClassesToSmallestClass) {
  EXPECT_EQ(run_and_parse_json("sample m.csv --per-class 9" + map_flags + "--out s.csv")["counts"],
            Json({{"ill", 3}, {"normal", 3}}));
}

TEST_F(Sample, DependsOnSeedButNotRowOrder) {
  temp_directory.write("reversed.csv", "id,label\nh,x\ng,w\nf,x\ne,z\nd,z\nc,y\nb,x\na,x\n");
  EXPECT_EQ(sample_ids("m.csv --per-class 2"), sample_ids("reversed.csv --per-class 2"));
  EXPECT_NE(sample_ids("m.csv --per-class 2"), sample_ids("m.csv --per-class 2 --seed 3"));
}

TEST_F(Sample, RejectsIncompleteOrConflictingMap) {
  EXPECT_THAT(expect_rejection("sample m.csv --map x=normal --out t.csv"), HasSubstr("w, y, z"));
  EXPECT_THAT(expect_rejection("sample m.csv --map x=ill" + map_flags + "--out t.csv"),
              HasSubstr("assigns 'x' to two classes"));
}

}  // namespace
}  // namespace cxrsev
