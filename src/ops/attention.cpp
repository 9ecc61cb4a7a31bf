// Implements the attention operators. attention() and window_attention() share a CPU kernel.
#include <ATen/ATen.h>

#include <cmath>
#include <vector>

#include "cxrsev/ops/kernel_trace.hpp"
#include "cxrsev/ops/ops.hpp"
#include "ops/cpu/kernels.hpp"
#include "validation.hpp"

namespace cxrsev::ops {
namespace {

void check_qkv(std::string_view operator_name, const at::Tensor& qkv, int64_t head_count) {
  check_dim_count(operator_name, "qkv", qkv, 3);
  if (head_count < 1 || qkv.size(2) % (3 * head_count) != 0) {
    throw Failure("[{}] the last dimension of qkv must be a multiple of 3 * head_count = {} but is {}", operator_name,
                  3 * head_count, qkv.size(2));
  }
}

}  // namespace

at::Tensor attention(const at::Tensor& qkv, int64_t head_count, int64_t query_count) {
  check_qkv("attention", qkv, head_count);
  if (query_count < 1 || query_count > qkv.size(1))
    throw Failure("[attention] query_count must be from 1 to {} but is {}", qkv.size(1), query_count);

  if (const auto gemm_dtype = cpu::select_gemm_dtype(qkv, {qkv.size(2) / 3 / head_count}))
    return cpu::attention(qkv, std::nullopt, head_count, query_count, *gemm_dtype);

  KernelTrace::record_call(Backend::aten, "attention");
  // q, k and v are each (B, T, head_count, head_dim).
  const std::vector<at::Tensor> projections = qkv.unflatten(2, {3, head_count, -1}).unbind(2);
  return at::scaled_dot_product_attention(slice_leading_tokens(projections[0], query_count).transpose(1, 2),
                                          projections[1].transpose(1, 2), projections[2].transpose(1, 2))
      .transpose(1, 2)
      .flatten(2);
}

at::Tensor window_attention(const at::Tensor& qkv, const at::Tensor& bias) {
  check_dim_count("window_attention", "bias", bias, 4);
  check_qkv("window_attention", qkv, bias.size(1));
  check_shape("window_attention", "bias", bias, {bias.size(0), bias.size(1), qkv.size(1), qkv.size(1)});
  check_fp32("window_attention", "bias", bias);
  if (qkv.size(0) % bias.size(0) != 0) {
    throw Failure("[window_attention] the batch size must be a multiple of window_count = {} but is {}", bias.size(0),
                  qkv.size(0));
  }

  if (const auto gemm_dtype = cpu::select_gemm_dtype(qkv, {qkv.size(2) / 3 / bias.size(1)}))
    return cpu::attention(qkv, bias.flatten(0, 1), bias.size(1), qkv.size(1), *gemm_dtype);

  KernelTrace::record_call(Backend::aten, "window_attention");
  // q, k and v are each (B, head_count, T, head_dim).
  const auto projections = qkv.unflatten(2, {3, bias.size(1), -1}).permute({2, 0, 3, 1, 4}).contiguous().unbind();
  const at::Tensor scores = projections[0].matmul(projections[1].mT()).unflatten(0, {-1, bias.size(0)});
  const at::Tensor weights = at::add(bias, scores, 1 / std::sqrt(projections[0].size(3))).softmax(-1).flatten(0, 1);
  return weights.to(qkv.scalar_type()).matmul(projections[2]).transpose(1, 2).flatten(2);
}

at::Tensor compute_mean_attention_weights(const at::Tensor& qkv, int64_t head_count) {
  check_qkv("compute_mean_attention_weights", qkv, head_count);
  const auto projections =
      qkv.detach().to(at::kFloat).unflatten(2, {3, head_count, -1}).permute({2, 0, 3, 1, 4}).unbind();
  return (projections[0].matmul(projections[1].mT()) / std::sqrt(projections[0].size(3))).softmax(3).mean(1);
}

at::Tensor slice_leading_tokens(const at::Tensor& tokens, int64_t token_count) {
  // narrow() costs a copy in the backward pass even if it keeps every token.
  return token_count == tokens.size(1) ? tokens : tokens.narrow(1, 0, token_count);
}

}  // namespace cxrsev::ops
