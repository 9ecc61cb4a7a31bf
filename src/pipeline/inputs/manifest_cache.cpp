#include "cxrsev/pipeline/inputs/manifest_cache.hpp"

#include "cxrsev/formats/tables/manifest.hpp"
#include "cxrsev/formats/tables/provenance.hpp"
#include "cxrsev/pipeline/inputs/training_data.hpp"

namespace cxrsev {

const Table& ManifestCache::get_table(const fs::path& file, int fold) {
  const std::pair key{resolve_path(file), fold};
  const auto entry = tables_.find(key);
  if (entry != tables_.end()) return entry->second;
  return tables_.emplace(key, read_configured_manifest({.manifest = file, .fold = fold})).first->second;
}

const std::string& ManifestCache::get_hash(const fs::path& file) {
  const Table& table = get_table(file, 0);
  const auto entry = hashes_.find(&table);
  return entry != hashes_.end() ? entry->second : hashes_.emplace(&table, hash_manifest(table)).first->second;
}

}  // namespace cxrsev
