// Tests the cache command and CXRSEV_CACHE_LIMIT_GB.
#include "cli/cli_fixture.hpp"

namespace cxrsev {
namespace {

class Cache : public CliTest {
 protected:
  void SetUp() override { prepare_cohort(); }
};

TEST_F(Cache, ClearRemovesOnlyCacheFiles) {
  temp_directory.write("cache/notes.pack", "the user's text");
  run_and_parse_json("train config.json --cache cache --out run");
  const Json usage = run_and_parse_json("cache --cache cache");
  EXPECT_GT(usage["bytes"], 0);
  EXPECT_EQ(run_and_parse_json("cache --cache cache --clear")["removed_bytes"], usage["bytes"]);
  EXPECT_THAT(list_files(temp_directory / "cache"), ElementsAre(temp_directory / "cache/notes.pack"));
}

TEST_F(Cache, LimitEvictsEntriesUnusedByCurrentCommand) {
  const auto train_and_list_entries = [&](int image_size, const std::string& limit_gb) {
    run_checked(fmt::format("train config.json --set data.image_size={0} --out run{0}", image_size),
                "export CXRSEV_CACHE_LIMIT_GB=" + limit_gb);
    return run_and_parse_json("cache")["packs"].dump();
  };
  EXPECT_THAT(train_and_list_entries(16, "0"), HasSubstr("16px"));
  EXPECT_THAT(train_and_list_entries(24, "1"), AllOf(HasSubstr("16px"), HasSubstr("24px")));
  EXPECT_THAT(train_and_list_entries(32, "0"),
              AllOf(Not(HasSubstr("16px")), Not(HasSubstr("24px")), HasSubstr("32px")));
  EXPECT_EQ(run_cli("cache", "export CXRSEV_CACHE_LIMIT_GB=20GB").exit_code, 2);
}

}  // namespace
}  // namespace cxrsev
