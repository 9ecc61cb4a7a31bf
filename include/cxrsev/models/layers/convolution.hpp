// Declares the layers of convolutional networks. Feature maps are channels-last (B, H, W, C), and each layer computes
// in the dtype of its input.
#pragma once

#include <ATen/ATen.h>
#include <torch/nn/module.h>

#include "cxrsev/models/layers/layers.hpp"
#include "cxrsev/ops/ops.hpp"

namespace cxrsev {

struct ConvOptions {
  int64_t in_channels = 0;
  int64_t out_channels = 0;
  std::array<int64_t, 2> kernel_size{1, 1};
  int64_t stride = 1;
  ops::Padding padding = ops::Padding::symmetric;
  bool depthwise = false;
  bool has_bias = false;
};

class Conv2d : public torch::nn::Module {
 public:
  explicit Conv2d(const ConvOptions& options);

  at::Tensor forward(const at::Tensor& x, std::optional<Activation> activation = std::nullopt) const;
  // Returns ops::conv2d_batch_norm(). The layer must have no bias.
  at::Tensor forward_with_batch_norm(const at::Tensor& x, const ops::BatchNormState& state,
                                     std::optional<Activation> activation,
                                     const std::optional<at::Tensor>& residual) const;

  at::Tensor weight;  // (out_channels, in_channels or 1 if depthwise, height, width), channels-last in memory
  at::Tensor bias;

 private:
  void count_flops(const at::Tensor& output) const;

  ConvOptions options_;
  mutable ops::PackedWeightCache packed_weight_cache_;
};

class BatchNorm : public torch::nn::Module {
 public:
  explicit BatchNorm(int64_t channel_count, double epsilon = 1e-5);

  // Makes training use the statistics of all ranks' batches; see ops::sync_batch_norm(). The caller may keep the scalar
  // `rank_weight`, and set it to 0 in place to exclude this rank from a step.
  void enable_sync_batch_norm(ops::AllReduceFunction all_reduce, at::Tensor rank_weight);

  // Returns activation(normalized `x` + `residual`).
  at::Tensor forward(const at::Tensor& x, std::optional<Activation> activation,
                     const std::optional<at::Tensor>& residual = {}) const;
  // Like forward() on the output of `conv`, but in evaluation mode the operator can fuse the two.
  at::Tensor forward_after(const Conv2d& conv, const at::Tensor& x, std::optional<Activation> activation,
                           const std::optional<at::Tensor>& residual) const;

 private:
  ops::BatchNormState state_;
  at::Tensor num_batches_tracked_;
  ops::AllReduceFunction all_reduce_;
  at::Tensor rank_weight_;
};

// A convolution, a batch norm and an optional activation. Registers `conv_name` and `norm_name` with `parent`.
class ConvNormAct {
 public:
  ConvNormAct(torch::nn::Module& parent, const std::string& conv_name, const std::string& norm_name,
              const ConvOptions& options, std::optional<Activation> activation, double epsilon = 1e-5)
      : conv_(add_layer<Conv2d>(parent, conv_name, options)),
        norm_(add_layer<BatchNorm>(parent, norm_name, options.out_channels, epsilon)),
        activation_(activation) {}

  at::Tensor forward(const at::Tensor& x, const std::optional<at::Tensor>& residual = {}) const {
    return norm_->forward_after(*conv_, x, activation_, residual);
  }

 private:
  std::shared_ptr<Conv2d> conv_;
  std::shared_ptr<BatchNorm> norm_;
  std::optional<Activation> activation_;
};

// Converts grayscale `images` (B, 1, S, S) to the normalized RGB input (B, S, S, 3).
at::Tensor gray_to_normalized_rgb(const at::Tensor& images, const ModelSpec& spec, at::ScalarType compute_dtype);

// Returns the global average of the last feature map `x` as fp32 (B, C), or all of `x` in fp32 if the model is dense.
at::Tensor prepare_head_input(const at::Tensor& x, const ModelSpec& spec);

}  // namespace cxrsev
