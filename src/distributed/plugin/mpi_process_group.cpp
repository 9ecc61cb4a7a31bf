#include <ATen/core/Tensor.h>

#include "process_groups.hpp"

namespace cxrsev {

int MpiProcessGroup::rank() const {
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  return rank;
}

int MpiProcessGroup::world_size() const {
  int size = 0;
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  return size;
}

void MpiProcessGroup::all_reduce_async(const at::Tensor& values) {
  MPI_Iallreduce(MPI_IN_PLACE, values.data_ptr(), static_cast<int>(values.numel()),
                 values.scalar_type() == at::kDouble ? MPI_DOUBLE : MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD,
                 &pending_requests_.emplace_back());
}

void MpiProcessGroup::wait_all() {
  MPI_Waitall(static_cast<int>(pending_requests_.size()), pending_requests_.data(), MPI_STATUSES_IGNORE);
  pending_requests_.clear();
}

bool MpiProcessGroup::all_reduce_any(bool local_value) {
  MPI_Allreduce(MPI_IN_PLACE, &local_value, 1, MPI_C_BOOL, MPI_LOR, MPI_COMM_WORLD);
  return local_value;
}

}  // namespace cxrsev
