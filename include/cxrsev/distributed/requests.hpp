// Defines the requests that the Coordinator (rank 0) sends to each Worker. Results return through the shared file
// system.
#pragma once

#include <optional>
#include <string>

#include "cxrsev/formats/artifacts/run_directory.hpp"
#include "cxrsev/formats/config/config.hpp"

namespace cxrsev {

// The values of --device, --cache and --threads. Each rank resolves them in its own environment.
struct RankOptions {
  std::string device;
  fs::path cache_directory;
  int thread_count = 0;
};

// The resources that run one trial at a time.
struct TrialSlot {
  int rank = 0;
  std::string device;
  int thread_count = 1;
};

// Requests the training of one trial of a sweep on a single rank.
struct TrialRequest {
  Config config;
  RunDirectory run;
  std::optional<int> pause_after_epochs;
  std::string log_prefix;
  TrialSlot slot;
};

// Requests the training of one run on all ranks, each of which computes a shard of every batch.
struct DataParallelRequest {
  Config config;
  RunDirectory run;
};

}  // namespace cxrsev
