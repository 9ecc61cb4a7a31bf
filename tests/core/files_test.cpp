#include "support/files.hpp"

#include "cxrsev/core/io/directory_lock.hpp"

namespace cxrsev {
namespace {

size_t count_entries(const fs::path& directory) { return std::distance(fs::directory_iterator(directory), {}); }

TEST(AtomicFile, PreservesExistingFileUntilCommit) {
  const TemporaryDirectory temp_directory;
  temp_directory.write("f", "old");
  AtomicFile(temp_directory / "f").write("never committed");
  EXPECT_EQ(temp_directory.read("f"), "old");
  EXPECT_EQ(count_entries(temp_directory.path()), 1);
}

TEST(AtomicFile, CleanupRemovesOnlyOrphanedTemporaryFiles) {
  const TemporaryDirectory temp_directory;
  temp_directory.write(".orphaned.cxrsev-part", "partial");
  temp_directory.write(".empty.cxrsev-part", "");
  AtomicFile open_file(temp_directory / "f");
  open_file.write("new");
  remove_orphaned_temporary_files(temp_directory.path());
  open_file.commit();
  EXPECT_EQ(temp_directory.read("f"), "new");
  EXPECT_EQ(count_entries(temp_directory.path()), 1);
}

TEST(Files, RejectsOversizedFileBeforeReading) {
  const TemporaryDirectory temp_directory;
  fs::resize_file(temp_directory.write("huge", ""), 50'000 * megabyte);
  EXPECT_THAT(capture_error_message([&] { read_file_contents(temp_directory / "huge"); }),
              HasSubstr("over the limit of 1000 MB"));
}

TEST(Files, ListingExcludesHiddenAndMetadataFiles) {
  const TemporaryDirectory temp_directory;
  for (const char* name : {"b/x", "a", "b/._x", ".DS_Store", "__MACOSX/b/x"}) temp_directory.write(name, "");
  EXPECT_THAT(list_files(temp_directory.path()), ElementsAre(temp_directory / "a", temp_directory / "b/x"));
}

TEST(DirectoryLock, RejectsSecondWriterAndRemovesEmptyDirectory) {
  const TemporaryDirectory temp_directory;
  {
    const DirectoryLock first_lock(temp_directory / "a/run");
    EXPECT_THAT(capture_error_message([&] { DirectoryLock second_lock(temp_directory / "a/run"); }),
                HasSubstr("another process is writing"));
  }
  EXPECT_EQ(count_entries(temp_directory.path()), 0);
}

}  // namespace
}  // namespace cxrsev
