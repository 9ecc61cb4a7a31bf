#include "cxrsev/core/version.hpp"

namespace cxrsev {

std::string get_program_version() { return CXRSEV_VERSION; }

fs::path get_installed_data_directory() {
  return resolve_path("/proc/self/exe").parent_path().parent_path() / "share" / "cxrsev";
}

fs::path resolve_local_or_installed_config(const fs::path& file) {
  if (!file.string().starts_with("configs/") || file_exists(file)) return file;
  const fs::path installed_file = get_installed_data_directory() / file;
  return fs::exists(installed_file) ? installed_file : file;
}

}  // namespace cxrsev
