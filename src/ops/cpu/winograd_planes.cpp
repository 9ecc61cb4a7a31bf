#include "winograd_planes.hpp"

#include "gemm.hpp"

namespace cxrsev::ops::cpu {
namespace {

bool is_transposed(const at::Tensor& planes) { return planes.stride(2) != 1; }

// Returns the plane as it is laid out in memory: its transpose, if is_transposed() holds.
MatrixView<float> get_stored_plane(const at::Tensor& planes, int64_t index) {
  const int64_t row_dim = is_transposed(planes) ? 2 : 1;
  return {planes.data_ptr<float>() + index * planes.stride(0), planes.size(row_dim), planes.size(3 - row_dim),
          planes.stride(row_dim)};
}

}  // namespace

at::Tensor allocate_winograd_planes(int64_t plane_count, int64_t row_count, int64_t column_count) {
  return at::empty_strided({plane_count, row_count, column_count},
                           {round_up(row_count * column_count, 1024) + 48, column_count, 1}, at::kFloat);
}

PlaneOperand::PlaneOperand(const at::Tensor& planes, bool use_int16)
    : planes_(planes), quantized_planes_(use_int16 ? planes.size(0) : 0) {
  parallel_for_chunks(std::ssize(quantized_planes_), 1, [&](int64_t index, int64_t /*count*/) {
    const MatrixView<float> plane = get_stored_plane(planes, index);
    quantized_planes_[index] =
        is_transposed(planes) ? pack_matrix_transposed<int16_t>(plane) : pack_matrix<int16_t>(plane);
  });
}

at::Tensor PlaneOperand::multiply(const at::Tensor& left, at::Tensor product) const {
  const bool accumulate = product.defined();
  if (!accumulate) product = allocate_winograd_planes(left.size(0), left.size(1), planes_.size(2));
  parallel_for_chunks(left.size(0), 1, [&](int64_t index, int64_t /*count*/) {
    if (quantized_planes_.empty()) {
      const at::AutoDispatchBelowADInplaceOrView dispatch_guard;
      product[index].addmm_(left[index], planes_[index], /*beta=*/accumulate ? 1 : 0);
      return;
    }
    const PackedMatrix<int16_t>& right = quantized_planes_[index].value();
    const MatrixView<float> left_plane = get_stored_plane(left, index);
    if (is_transposed(left)) {
      right.multiply(pack_matrix<int16_t>(left_plane).get_transposed_view(), get_stored_plane(product, index),
                     accumulate);
    } else {
      right.multiply(left_plane, get_stored_plane(product, index), accumulate);
    }
  });
  return product;
}

}  // namespace cxrsev::ops::cpu
