// Trains one model into a run directory. This header does not need LibTorch.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cxrsev/engine/data/training_data.hpp"
#include "cxrsev/engine/device/process_group.hpp"
#include "cxrsev/formats/artifacts/run_directory.hpp"
#include "cxrsev/formats/config/config.hpp"

namespace cxrsev {

// Describes the device of one rank of a data-parallel run.
struct RankDeviceInfo {
  std::optional<int> gpu_index;
  std::string device_description;  // such as "cuda, bf16"; must be equal on all ranks
};

class ProcessGroupFactory {
 public:
  virtual ~ProcessGroupFactory() = default;
  // The trainer calls this once, when the run directory holds a checkpoint from which the other ranks can start.
  virtual std::unique_ptr<ProcessGroup> create_process_group(const RankDeviceInfo& device_info) = 0;
};

struct TrainingJob {
  Config config;
  RunDirectory run;
  std::string device = "auto";
  fs::path initial_weights_file;          // empty for random initialization; ignored when resuming
  std::optional<int> pause_after_epochs;  // a paused run keeps its checkpoint and is not finished
  std::string log_prefix;
  double checkpoint_interval_seconds = 600;              // within an epoch
  fs::path cache_directory;                              // for a frozen encoder's features; empty disables the cache
  ProcessGroupFactory* process_group_factory = nullptr;  // set for data-parallel training
  bool is_main_rank = true;                              // only the main rank writes files
  // By default, files are written in the background on a GPU, but not on a CPU, where that costs memory and saves no
  // time.
  std::optional<bool> writes_in_background;
  // With background writes, an epoch that ends sooner after a checkpoint is saved only if it is the best or the last.
  double min_checkpoint_interval_seconds = 10;
};

// Returns the model card of a run that has not started. The parameter count, FLOPs and hashes are not set.
ModelCard build_initial_model_card(const Config& config, const TrainingData& data);

// Returns true if `run` has a checkpoint, from which run_training_job() resumes.
bool is_resumable(const RunDirectory& run);

// Starts the run, or resumes it from its last checkpoint. The caller must hold the directory's lock and have checked
// that any existing run matches `job.config` and `data`. Nothing is written until the model has been built.
void run_training_job(const TrainingJob& job, const TrainingData& data);

// Returns the value that ModelCard::initial_weights_hash would record for `weights_file`.
std::string compute_weights_hash(const fs::path& weights_file);

// Expands "auto" and "cuda" to the names of all visible GPUs, or else returns `device`. Throws the same errors as
// check_device().
Strings expand_device_names(const std::string& device);

// Returns the GPU index, or nullopt for the CPU. Throws an InputError if `device` is invalid or unavailable.
std::optional<int> check_device(const std::string& device);

}  // namespace cxrsev
