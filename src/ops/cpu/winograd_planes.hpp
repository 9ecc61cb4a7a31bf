// Declares the batched matrix products of Winograd convolution. A plane is one matrix of an fp32 tensor (plane_count,
// rows, columns), in which either the rows or the columns are contiguous.
#pragma once

#include <optional>
#include <vector>

#include "quantized_matrix.hpp"

namespace cxrsev::ops::cpu {

// Returns uninitialized planes with contiguous rows. The plane stride is padded to avoid cache set conflicts between
// planes.
at::Tensor allocate_winograd_planes(int64_t plane_count, int64_t row_count, int64_t column_count);

// The right operand of a product.
class PlaneOperand {
 public:
  PlaneOperand(const at::Tensor& planes, bool use_int16);

  // Returns left x this for each plane, in parallel over planes. If `product` is defined, accumulates into it.
  at::Tensor multiply(const at::Tensor& left, at::Tensor product = {}) const;

 private:
  at::Tensor planes_;
  std::vector<std::optional<PackedMatrix<int16_t>>> quantized_planes_;  // empty in fp32
};

}  // namespace cxrsev::ops::cpu
