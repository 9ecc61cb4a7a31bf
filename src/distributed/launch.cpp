// Detects an MPI launcher, and loads the MPI plugin on demand.
#include <dlfcn.h>

#include "cxrsev/core/error.hpp"
#include "cxrsev/core/log.hpp"
#include "cxrsev/core/parallel.hpp"
#include "cxrsev/core/text.hpp"
#include "module_api.hpp"

namespace cxrsev {
namespace {

const ClusterModuleApi& load_cluster_module() {
  // RTLD_GLOBAL is required because Open MPI's components resolve its symbols in the global namespace.
  void* library = dlopen("libcxrsev_cluster.so", RTLD_LAZY | RTLD_GLOBAL);
  const void* entry_point = library == nullptr ? nullptr : dlsym(library, "cxrsev_cluster");
  if (entry_point == nullptr) throw Failure("cannot load the MPI module: {}", dlerror());
  return *static_cast<const ClusterModuleApi*>(entry_point);
}

// Returns the task count from the environment variables of Open MPI, MPICH and srun. The innermost launcher takes
// precedence.
double read_launcher_world_size() {
  for (const char* name : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"}) {
    if (const auto text = get_environment_variable(name)) return parse_number(*text).value_or(1);
  }
  return 1;
}

}  // namespace

std::unique_ptr<Communicator> init_communicator(const std::string& command) {
  const double world_size = read_launcher_world_size();
  if (world_size <= 1) return nullptr;
  if (!get_environment_variable("PMIX_RANK")) {
    log_warning(
        "the launcher started {} tasks but did not set PMIX_RANK, so each task runs independently; for distributed "
        "execution, use Open MPI's mpirun or srun --mpi=pmix",
        world_size);
    return nullptr;
  }
  std::unique_ptr<Communicator> communicator = load_cluster_module().create_communicator();
  set_local_process_count(communicator->topology().ranks_sharing_cores);
  if (communicator->is_equal_on_all_ranks(command)) return communicator;
  log_info("the ranks have different commands or working directories, so each runs independently");
  communicator->finalize();
  return nullptr;
}

LibraryVersions get_cluster_versions() { return load_cluster_module().get_versions(); }

}  // namespace cxrsev
