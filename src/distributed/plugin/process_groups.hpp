// Declares the ProcessGroup implementations: MPI for CPU tensors, and NCCL for CUDA tensors.
#pragma once

#include <mpi.h>

#include <memory>
#include <vector>

#include "cxrsev/core/version.hpp"
#include "cxrsev/engine/device/process_group.hpp"

namespace cxrsev {

class MpiProcessGroup : public ProcessGroup {
 public:
  int rank() const override;
  int world_size() const override;
  void all_reduce_async(const at::Tensor& values) override;
  void wait_all() override;
  bool all_reduce_any(bool local_value) override;

 private:
  std::vector<MPI_Request> pending_requests_;
};

// These functions are defined in cuda/nccl.cpp or in no_cuda/nccl.cpp, depending on the build.
std::unique_ptr<ProcessGroup> create_nccl_process_group(int gpu_index);
LibraryVersions get_nccl_versions();

}  // namespace cxrsev
