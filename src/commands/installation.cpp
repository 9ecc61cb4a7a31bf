#include "cxrsev/commands/installation.hpp"

#include "cxrsev/core/error.hpp"
#include "cxrsev/distributed/communicator.hpp"
#include "cxrsev/engine/device/hardware.hpp"
#include "cxrsev/hub/hub.hpp"
#include "cxrsev/imaging/image.hpp"
#include "cxrsev/models/registry.hpp"

namespace cxrsev {

InstallationInfo get_installation_info() {
  InstallationInfo info{.library_versions = get_engine_versions(), .devices = describe_devices()};
  info.library_versions.merge(get_imaging_versions());
  info.library_versions.merge(get_hub_versions());
  try {
    info.library_versions.merge(get_cluster_versions());
  } catch (const Failure& error) {
    info.library_versions["MPI"] = error.what();
  }
  if (fs::exists(get_installed_data_directory())) info.data_directory = get_installed_data_directory();
  return info;
}

Strings list_architecture_names() { return list_model_names(); }

}  // namespace cxrsev
