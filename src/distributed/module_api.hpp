// Declares the entry point of the plugin libcxrsev_cluster.so, whose sources are in plugin/.
#pragma once

#include "cxrsev/distributed/communicator.hpp"

namespace cxrsev {

struct ClusterModuleApi {
  std::unique_ptr<Communicator> (*create_communicator)();
  LibraryVersions (*get_versions)();
};

extern "C" const ClusterModuleApi cxrsev_cluster;

}  // namespace cxrsev
