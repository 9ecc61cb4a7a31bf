// Defines stubs of the NCCL functions for a build without CUDA.
#include "cxrsev/core/error.hpp"
#include "distributed/plugin/process_groups.hpp"

namespace cxrsev {

std::unique_ptr<ProcessGroup> create_nccl_process_group(int /*gpu_index*/) {
  throw Failure("cannot create an NCCL process group: cxrsev was built without CUDA");
}

LibraryVersions get_nccl_versions() { return {}; }

}  // namespace cxrsev
