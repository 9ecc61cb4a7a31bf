// Reads each manifest once, for a command that checks many runs and evaluations against their manifests.
#pragma once

#include <map>

#include "cxrsev/core/io/files.hpp"
#include "cxrsev/formats/tables/table.hpp"

namespace cxrsev {

class ManifestCache {
 public:
  // Returns the result of read_configured_manifest(). `fold` is the value of data.fold.
  const Table& get_table(const fs::path& file, int fold);
  // Returns the result of hash_manifest().
  const std::string& get_hash(const fs::path& file);

 private:
  std::map<std::pair<fs::path, int>, Table> tables_;
  std::map<const Table*, std::string> hashes_;
};

}  // namespace cxrsev
