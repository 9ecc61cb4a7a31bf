// Defines the kernel of an Adam or AdamW step, which also writes the 16-bit weights that the next forward pass reads.
#pragma once

#include "common.hpp"

// NOLINTBEGIN(modernize-avoid-c-arrays)
namespace cxrsev::ops::gpu {

template <class Half>
struct AdamKernel : KernelTraits {
  static constexpr int max_tensor_count = 64;  // the arguments of a kernel are limited to 4 KiB
  static constexpr int elements_per_thread = 4;
  static constexpr int elements_per_block = max_thread_count * elements_per_thread;
  using Elements = Vector<float, elements_per_thread>;

  struct Tensors {
    float* weight;
    const float* gradient;
    float *first_moment, *second_moment;
    Half* half_weight;  // may be null; otherwise `element_count` is a multiple of elements_per_thread
    long element_count;
    int first_block;
  };
  struct Beta {
    float value, complement, logarithm;
  };

  Tensors tensors[max_tensor_count];
  int tensor_count;
  const float *learning_rate, *step_count;
  const float* found_inf;  // may be null
  Beta beta1, beta2;
  float epsilon;
  float l2_weight_decay, decoupled_weight_decay;

  void run(SharedMemory& /*shared_memory*/) const {
    if (found_inf != nullptr && *found_inf != 0) return;
    int tensor_index = 0;
    CXRSEV_UNROLL
    for (int stride = max_tensor_count / 2; stride > 0; stride /= 2) {
      const int candidate = tensor_index + stride;
      if (candidate < tensor_count && tensors[candidate].first_block <= get_block_x()) tensor_index = candidate;
    }
    const Tensors& tensor = tensors[tensor_index];
    const long index =
        long{get_block_x() - tensor.first_block} * elements_per_block + get_thread_index() * elements_per_thread;
    if (index + elements_per_thread <= tensor.element_count) {
      const Elements weights = update_elements<elements_per_thread>(tensor, index);
      if (tensor.half_weight != nullptr) store_floats(tensor.half_weight + index, weights);
    } else {
      CXRSEV_UNROLL_BY(1)
      for (long i = index; i < tensor.element_count; ++i) update_elements<1>(tensor, i);
    }
  }

  // Returns the new weights.
  template <int size>
  Vector<float, size> update_elements(const Tensors& tensor, long index) const {
    auto weights = load_floats<size>(tensor.weight + index);
    auto first_moments = load_floats<size>(tensor.first_moment + index);
    auto second_moments = load_floats<size>(tensor.second_moment + index);
    const auto gradients = load_floats<size>(tensor.gradient + index);
    const float step_size = *learning_rate / -expm1f(*step_count * beta1.logarithm);
    const float second_moment_correction = 1 / -expm1f(*step_count * beta2.logarithm);
    const float decay = *learning_rate * decoupled_weight_decay;
    CXRSEV_UNROLL
    for (int i = 0; i < size; ++i) {
      const float gradient = gradients[i] + l2_weight_decay * weights[i];
      first_moments[i] = beta1.value * first_moments[i] + beta1.complement * gradient;
      second_moments[i] = beta2.value * second_moments[i] + beta2.complement * gradient * gradient;
      const float denominator = sqrtf(second_moments[i] * second_moment_correction) + epsilon;
      weights[i] -= decay * weights[i] + step_size * first_moments[i] * approximate_reciprocal(denominator);
    }
    store_floats(tensor.weight + index, weights);
    store_floats(tensor.first_moment + index, first_moments);
    store_floats(tensor.second_moment + index, second_moments);
    return weights;
  }
};

}  // namespace cxrsev::ops::gpu
// NOLINTEND(modernize-avoid-c-arrays)
