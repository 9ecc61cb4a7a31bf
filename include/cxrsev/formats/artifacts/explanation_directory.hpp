// Defines the file layout of the directory that `explain` writes.
#pragma once

#include "cxrsev/core/io/files.hpp"

namespace cxrsev {

struct ExplanationDirectory {
  fs::path path;

  fs::path get_table_file() const { return path / "heat-maps.csv"; }
  fs::path get_summary_file() const { return path / "heat-maps.json"; }
};

}  // namespace cxrsev
