// Tests the compare command on hand-written predictions.
#include "cli/cli_fixture.hpp"

namespace cxrsev {
namespace {

class Compare : public CliTest {
 protected:
  // Writes 40 rows, with the label "sick" at odd indices. The first `error_count` rows are misclassified.
  void write_predictions(const std::string& name, int error_count, bool reverse_rows = false) {
    Strings rows;
    for (int i = 0; i < 40; ++i) {
      rows.push_back(fmt::format("{},{},{}", i, i % 2 == 1 ? "sick" : "normal",
                                 ((i % 2 == 1) == (i >= error_count) ? 0.6 : 0.1) + i / 200.0));
    }
    if (reverse_rows) std::ranges::reverse(rows);
    temp_directory.write(name, "id,label,p_sick\n" + join(rows, "\n"));
  }

  void SetUp() override {
    write_predictions("a.csv", 0);
    write_predictions("b.csv", 8, /*reverse_rows=*/true);
    write_predictions("c.csv", 10);
    temp_directory.write("two.csv", "id,label,decision\n1,normal,normal\n2,sick,sick\n3,sick,normal\n");
  }
};

TEST_F(Compare, AdjustsPairedTestsForMultipleComparisons) {
  const Json pairs = run_and_parse_json("compare a.csv b.csv c.csv")["pairs"];
  ASSERT_EQ(pairs.size(), 3);
  EXPECT_EQ(pairs[0]["mcnemar_p"], 2.0 / 256);
  EXPECT_EQ(pairs[0]["mcnemar_p_adjusted"], 6.0 / 256);
  EXPECT_LT(pairs[0]["delong_p"].get<double>(), 0.05);
  EXPECT_DOUBLE_EQ(pairs[0]["differences"]["accuracy"]["value"], 0.2);
  EXPECT_GT(pairs[0]["differences"]["accuracy"]["ci"][0], 0);
  EXPECT_EQ(run_and_parse_json("compare a.csv b.csv c.csv --correction holm")["pairs"][0]["mcnemar_p_adjusted"],
            4.0 / 256);
}

TEST_F(Compare, AggregatesMetricsOverSeeds) {
  const Json comparison = run_and_parse_json("compare a.csv b.csv c.csv c.csv --seeds 2");
  EXPECT_EQ(comparison["pairs"].size(), 2);
  EXPECT_DOUBLE_EQ(comparison["seeds"][0]["metrics"]["accuracy"]["mean"], 0.9);
  EXPECT_NEAR(comparison["seeds"][0]["metrics"]["accuracy"]["deviation"], 0.1 * std::numbers::sqrt2, 1e-12);
}

TEST_F(Compare, ComparesDifferentClassesAsDetection) {
  temp_directory.write("three.csv", "id,label,decision\n1,normal,normal\n2,mild,bad\n3,bad,bad\n");
  const Json pair = run_and_parse_json("compare two.csv three.csv")["pairs"][0];
  EXPECT_EQ(pair["as_detection"], true);
  EXPECT_EQ(pair["only_first_right"], 0);
  EXPECT_EQ(pair["only_second_right"], 1);
  EXPECT_TRUE(pair["delong_p"].is_null());
}

TEST_F(Compare, RejectsDifferentImagesOrLabels) {
  EXPECT_THAT(expect_rejection("compare a.csv two.csv"), HasSubstr("needs the same images"));
  temp_directory.write("swapped.csv", "id,label,decision\n1,sick,normal\n2,normal,sick\n3,sick,normal\n");
  EXPECT_THAT(expect_rejection("compare two.csv swapped.csv"),
              HasSubstr("'1' is normal in two.csv but sick in swapped.csv"));
}

}  // namespace
}  // namespace cxrsev
