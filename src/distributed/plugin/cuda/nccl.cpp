#include <ATen/core/Tensor.h>
#include <c10/core/Event.h>
#include <c10/cuda/CUDAStream.h>
#include <nccl.h>

#include "cxrsev/core/error.hpp"
#include "distributed/plugin/process_groups.hpp"

namespace cxrsev {
namespace {

void check_nccl_result(ncclResult_t result) {
  if (result != ncclSuccess)
    throw Failure("NCCL failed: {}. {}", ncclGetErrorString(result), ncclGetLastError(nullptr));
}

// Runs all-reduces on a dedicated stream, so that they overlap the backward pass. Host values are reduced through MPI.
class NcclProcessGroup : public MpiProcessGroup {
 public:
  explicit NcclProcessGroup(c10::DeviceIndex gpu_index)
      : nccl_stream_(c10::cuda::getStreamFromPool(/*isHighPriority=*/true, gpu_index)) {
    ncclUniqueId id{};
    if (MpiProcessGroup::rank() == 0) check_nccl_result(ncclGetUniqueId(&id));
    MPI_Bcast(&id, sizeof id, MPI_BYTE, 0, MPI_COMM_WORLD);
    c10::cuda::set_device(gpu_index, /*force=*/true);
    check_nccl_result(ncclCommInitRank(&communicator_, MpiProcessGroup::world_size(), id, MpiProcessGroup::rank()));
  }
  NcclProcessGroup(const NcclProcessGroup&) = delete;
  NcclProcessGroup& operator=(const NcclProcessGroup&) = delete;

  // ncclCommDestroy() waits for the other ranks, which may never call it after an exception.
  ~NcclProcessGroup() override {
    if (std::uncaught_exceptions() == 0) ncclCommDestroy(communicator_);
  }

  void all_reduce_async(const at::Tensor& values) override {
    add_stream_dependency(get_compute_stream(), nccl_stream_);
    check_nccl_result(ncclAllReduce(values.data_ptr(), values.data_ptr(), values.numel(),
                                    values.scalar_type() == at::kDouble ? ncclDouble : ncclFloat, ncclSum,
                                    communicator_, nccl_stream_.stream()));
  }

  void wait_all() override { add_stream_dependency(nccl_stream_, get_compute_stream()); }

 private:
  c10::cuda::CUDAStream get_compute_stream() const {
    return c10::cuda::getCurrentCUDAStream(nccl_stream_.device_index());
  }

  static void add_stream_dependency(const c10::Stream& producer, const c10::Stream& consumer) {
    c10::Event event(c10::kCUDA);
    event.record(producer);
    event.block(consumer);
  }

  c10::cuda::CUDAStream nccl_stream_;
  ncclComm_t communicator_ = nullptr;
};

}  // namespace

std::unique_ptr<ProcessGroup> create_nccl_process_group(int gpu_index) {
  return std::make_unique<NcclProcessGroup>(static_cast<c10::DeviceIndex>(gpu_index));
}

LibraryVersions get_nccl_versions() {
  int version_code = 0;
  check_nccl_result(ncclGetVersion(&version_code));
  return {{"NCCL", fmt::format("{}.{}.{}", version_code / 10'000, version_code / 100 % 100, version_code % 100)}};
}

}  // namespace cxrsev
