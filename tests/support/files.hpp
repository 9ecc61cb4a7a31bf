// Provides temporary directories, paths to reference files and real data, and error capture for all tests.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>

#include "cxrsev/core/error.hpp"
#include "cxrsev/core/io/files.hpp"
#include "cxrsev/formats/tables/table.hpp"

namespace cxrsev {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

class TemporaryDirectory {
 public:
  TemporaryDirectory();
  ~TemporaryDirectory();
  TemporaryDirectory(const TemporaryDirectory&) = delete;
  TemporaryDirectory& operator=(const TemporaryDirectory&) = delete;

  const fs::path& path() const { return path_; }
  fs::path operator/(const fs::path& name) const { return path_ / name; }
  fs::path write(const fs::path& name, std::string_view text) const;
  std::string read(const fs::path& name) const;

 private:
  fs::path path_;
};

fs::path get_source_path(const fs::path& name);
std::string read_file_contents(const fs::path& path);
// Returns the value of CXRSEV_TEST_DATA, or an empty path if it is unset.
fs::path get_test_data_directory();
// Parses CSV text that has an `id` column, and applies normalize_image_table().
Table parse_test_table(std::string_view csv);

// Returns the message of the `Error` that `operation` throws, or "(no error)".
template <class Error = InputError, class Operation>
std::string capture_error_message(Operation operation) {
  try {
    operation();
  } catch (const Error& error) {
    return error.what();
  }
  return "(no error)";
}

}  // namespace cxrsev

#define SKIP_WITHOUT_REAL_DATA() \
  if (get_test_data_directory().empty()) GTEST_SKIP() << "CXRSEV_TEST_DATA is not set"
