// Reports library versions and available devices. This header does not need LibTorch.
#pragma once

#include "cxrsev/core/version.hpp"

namespace cxrsev {

LibraryVersions get_engine_versions();

// Returns a one-line description of each device, keyed by its --device name.
std::map<std::string, std::string> describe_devices();

// Returns true if GPU `gpu_index` has compute capability 8.0 or later.
bool is_ampere_or_later(int gpu_index);

}  // namespace cxrsev
