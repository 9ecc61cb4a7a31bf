// Defines the device, thread count and cache directory that a command uses. They are not part of an experiment's
// config.
#pragma once

#include <string>

#include "cxrsev/core/io/files.hpp"

namespace cxrsev {

class Coordinator;

struct Runtime {
  std::string device = "auto";
  fs::path cache_directory;            // for decoded images, features and embeddings
  int thread_count = 0;                // the argument of set_thread_count(); 0 selects the default
  Coordinator* coordinator = nullptr;  // set only on rank 0 under mpirun or srun

  // Returns `cache_directory` if set, else $CXRSEV_CACHE, else a directory in the user's cache.
  fs::path get_cache_directory() const;
};

}  // namespace cxrsev
