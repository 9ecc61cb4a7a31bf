#include "cxrsev/pipeline/runtime.hpp"

#include "cxrsev/core/text.hpp"

namespace cxrsev {

fs::path Runtime::get_cache_directory() const {
  if (!cache_directory.empty()) return cache_directory;
  const auto environment_value = get_environment_variable("CXRSEV_CACHE");
  return environment_value ? fs::path(*environment_value) : get_user_cache_directory() / "cxrsev" / "packs";
}

}  // namespace cxrsev
