#include "support/files.hpp"

#include <cstdlib>

#include "cxrsev/formats/tables/csv.hpp"
#include "cxrsev/formats/tables/image_table.hpp"

namespace cxrsev {

TemporaryDirectory::TemporaryDirectory() {
  std::string name = fs::temp_directory_path() / "cxrsev-test-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) throw Failure("mkdtemp failed for template '{}'", name);
  path_ = fs::canonical(name);
}

TemporaryDirectory::~TemporaryDirectory() {
  std::error_code ignored_error;
  fs::remove_all(path_, ignored_error);
}

fs::path TemporaryDirectory::write(const fs::path& name, std::string_view text) const {
  write_file(path_ / name, text);
  return path_ / name;
}

std::string TemporaryDirectory::read(const fs::path& name) const { return read_file_contents(path_ / name); }

fs::path get_source_path(const fs::path& name) { return CXRSEV_SOURCE / name; }

std::string read_file_contents(const fs::path& path) { return read_file(path, 1000 * megabyte); }

fs::path get_test_data_directory() { return get_environment_variable("CXRSEV_TEST_DATA").value_or(""); }

Table parse_test_table(std::string_view csv) { return normalize_image_table(parse_csv(csv, "table.csv", {"id"})); }

}  // namespace cxrsev
